"""A run's small state, rewritten by each step. Its size does not depend on the run's.

Stored by position, like records: add a field only at the end, and with a default.
"""

from msgspec import Struct, msgpack

from stretto_model.keys import Place
from stretto_model.records import Run
from stretto_model.statuses import WorkflowStatus


class Enter(Struct, tag=1, array_like=True):
    """Schedule a node."""

    place: Place


class Branch(Struct, tag=2, array_like=True):
    """Begin a fork's branches, from this one on."""

    fork: Place
    number: int


class Expand(Struct, tag=3, array_like=True):
    """Schedule a dynamic fork's children, from this chunk on."""

    fork: Place
    chunk: int


class CloseJoin(Struct, tag=4, array_like=True):
    """All the tasks of this join have finished."""

    join: Place


class Sweep(Struct, tag=5, array_like=True):
    """Look at every open task after this one, or cancel them if the run is ending."""

    after_seq: int
    # Only joins are open, so each waits for something that will never come.
    stuck: bool = False


Job = Enter | Branch | Expand | CloseJoin | Sweep


class Header(Struct, array_like=True):
    run: Run
    request_id: str
    fingerprint: bytes
    total_tasks: int
    # When the workflow's own timeout fires, or 0.
    deadline: int = 0
    step: int = 0
    generation: int = 0
    rows: int = 0
    open_rows: int = 0
    open_joins: int = 0
    finished_tasks: int = 0
    # Every row up to this `seq` is sealed, so sweeps begin here.
    sealed_through: int = 0
    # The newest row, whose output is the run's by default.
    last_key: str = ""
    # Work that did not fit into earlier steps. The last job is next.
    agenda: list[Job] = []
    # The status that the run takes once its open tasks are canceled.
    ending: WorkflowStatus | None = None
    ending_reason: str = ""
    # A permissive task failed: the run goes on, and ends with this instead of completing.
    deferred_failure: str = ""
    # Digests of the latest commands' request ids.
    recent_commands: list[bytes] = []
    has_fanned_out: bool = False


encode_header = msgpack.Encoder().encode
decode_header = msgpack.Decoder(Header).decode

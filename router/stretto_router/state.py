"""The table that was last in force. Without it, a restart would let any change through."""

from pathlib import Path

import msgspec
from msgspec import Struct

from stretto_access.errors import BadSettings
from stretto_access.files import read_file, replace_file
from stretto_router.table import Table

FORMAT = 1


class _State(Struct):
    format: int
    table: msgspec.Raw


def recall(path: Path) -> Table | None:
    if not path.exists():
        return None
    try:
        state = msgspec.json.decode(read_file(path, "state file"), type=_State)
        if state.format > FORMAT:
            raise BadSettings(
                f"The state file {path} has format {state.format}, and this version of Stretto "
                f"reads format {FORMAT}. Upgrade Stretto."
            )
        return msgspec.json.decode(state.table, type=Table)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadSettings(
            f"The state file {path} is damaged ({error}). Make sure that the table moves no "
            "namespace, and delete the state file."
        ) from None


def remember(path: Path, table: Table) -> None:
    state = _State(FORMAT, msgspec.Raw(msgspec.json.encode(table)))
    try:
        replace_file(path, msgspec.json.format(msgspec.json.encode(state)) + b"\n")
    except OSError as error:
        raise BadSettings(
            f"The state file {path} cannot be written: {error.strerror}. Set router.state_file to "
            "a place that outlasts the router."
        ) from None

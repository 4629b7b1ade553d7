"""The signals that wait for a task: a line for each name, kept in notes.

A signal may name its round or item, so there can be as many lines as signals. The index holds the
first few lines, and the others are spread over pages by a hash of their names.

A successor copies only the index. It reads any other note from the earlier run that wrote it, the
note's *lender*, and writes a copy of its own when it changes one. A lender goes by its number in
the chain. Where none is named, a note lies in the same run as the note that refers to it.

The structs are stored by position: add a field only at the end, and with a default.
"""

from collections.abc import Sequence
from zlib import crc32

from msgspec import Struct, msgpack, structs

from stretto_blueprint.notes import signal_note
from stretto_evaluator.decider.draft import Draft
from stretto_model import limits
from stretto_model.errors import LimitExceeded
from stretto_model.payloads import EMPTY
from stretto_model.run import blob_refs, chains
from stretto_model.run.records import Outcome
from stretto_model.run.steps import NeedOthersNotes, Query

# Later than every turn.
NEVER = 2**63

_INDEX_NOTE = "signals"
_LINES_IN_INDEX = 32
# What is stored depends on this number.
_PAGES = 128
_SIGNALS_PER_CHUNK = 32
_SMALL_OUTPUT_BYTES = 256


class Signal(Struct, array_like=True, gc=False):
    name: str
    # Its place among the waiting signals of every name.
    turn: int
    # `ended_at` is when it came. A large output has a note of its own.
    outcome: Outcome
    size: int
    has_note: bool
    # By a schema's checksum, whether the output fits it.
    fits: dict[int, bool] = {}
    # Of its output's note.
    lender: int = 0


class Line(Struct, array_like=True, gc=False):
    # Each is numbered by the turn of the signal that began it.
    chunks: list[int] = []
    # A task may be open for it.
    to_offer: bool = False
    # By chunk.
    lenders: dict[int, int] = {}


class _Index(Struct, array_like=True, gc=False):
    lines: dict[str, Line] = {}
    next_turn: int = 0
    size: int = 0
    # The pages that have lines, each with the first turn of its oldest line that is to be offered.
    pages: dict[int, int] = {}
    # By page.
    lenders: dict[int, int] = {}
    # No run before this one is a lender. With 0, no run is.
    first_lender: int = 0


class Mailbox:
    def __init__(self, draft: Draft, index: _Index) -> None:
        self._draft = draft
        self._index = index
        self._chunks: dict[int, list[Signal]] = {}
        self._pages: dict[int, dict[str, Line]] = {}

    def line(self, name: str) -> Query[Line | None]:
        if name not in self._index.lines and (number := _page_of(name)) in self._index.pages:
            yield from self._load_page(number)
        return self._lines_around(name).get(name)

    def chunk(self, line: Line, number: int) -> Query[list[Signal]]:
        if number not in self._chunks:
            if lender := line.lenders.get(number):
                yield from self._borrow_chunks([(lender, number)])
            else:
                stored = yield from self._draft.decoded_note(_chunk_note(number), list[Signal])
                self._chunks[number] = stored or []
        return self._chunks[number]

    def check_room(self, output: bytes) -> None:
        run_id, size = self._draft.key.id, self._index.size + blob_refs.full_size(output)
        if self._draft.state.waiting_signals >= limits.MAX_WAITING_SIGNALS:
            held = f"{limits.MAX_WAITING_SIGNALS:,} signals already wait"
        elif size > limits.MAX_PAYLOAD_BYTES:
            held = f"Over {limits.MAX_PAYLOAD_BYTES // limits.MIB} MiB of signals would wait"
        else:
            return
        raise LimitExceeded(
            f"{held} for the tasks of {run_id}, so this one was not kept. Send it again when the "
            "workflow has taken some."
        )

    def put(self, name: str, outcome: Outcome, fits: dict[int, bool]) -> Query[None]:
        index, size = self._index, blob_refs.full_size(outcome.output)
        signal = Signal(name, index.next_turn, outcome, size, size > _SMALL_OUTPUT_BYTES, fits)
        signal.has_note |= blob_refs.MARK in outcome.output
        if signal.has_note:
            self._draft.write_note(_output_note(signal.turn), outcome.output.lstrip())
            signal.outcome = structs.replace(outcome, output=EMPTY)
        if (line := (yield from self.line(name))) is None:
            has_room = len(index.lines) < _LINES_IN_INDEX
            line = (index.lines if has_room else self._lines_around(name))[name] = Line()
        chunks = line.chunks
        if not chunks or len((yield from self.chunk(line, chunks[-1]))) >= _SIGNALS_PER_CHUNK:
            chunks.append(signal.turn)
            self._chunks[signal.turn] = []
        self._chunks[chunks[-1]].append(signal)
        index.next_turn, index.size = signal.turn + 1, index.size + size
        self._draft.state.waiting_signals += 1
        self.save(signal)

    def outcome_of(self, signal: Signal) -> Query[Outcome]:
        if not signal.has_note:
            return signal.outcome
        output: bytes | None
        if signal.lender:
            [output] = yield from _borrow(self._draft, [(signal.lender, _output_note(signal.turn))])
        else:
            output = yield from self._draft.note(_output_note(signal.turn), by_reference=True)
        assert output is not None
        return structs.replace(signal.outcome, output=output)

    def remove(self, signal: Signal) -> None:
        number, lines = self._chunk_of(signal), self._lines_around(signal.name)
        line = lines[signal.name]
        self._chunks[number].remove(signal)
        if not self._chunks[number]:
            line.chunks.remove(number)
        if not line.chunks:
            del lines[signal.name]
        self._index.size -= signal.size
        self._draft.state.waiting_signals -= 1
        if not self._draft.state.waiting_signals:
            # The same few notes then serve a run that keeps up with its signals.
            self._index.next_turn = 0
        if signal.has_note and not signal.lender:
            self._draft.write_note(_output_note(signal.turn), b"")
        self._save_chunk(line, number)
        self._save_lines(signal.name, lines)

    def mark(self, name: str, *, to_offer: bool) -> None:
        """The line must have been read."""
        lines = self._lines_around(name)
        lines[name].to_offer = to_offer
        self._save_lines(name, lines)

    def oldest_marked(self, last_turn: int) -> Query[str | None]:
        """The oldest line that is to be offered, unless all its signals came after that turn."""
        (turn, name), pages = _oldest_marked(self._index.lines), self._index.pages
        if pages and pages[number := min(pages, key=pages.__getitem__)] < turn:
            yield from self._load_page(number)
            turn, name = _oldest_marked(self._pages[number])
        return name if turn <= last_turn else None

    def save(self, changed: Signal) -> None:
        lines = self._lines_around(changed.name)
        self._save_chunk(lines[changed.name], self._chunk_of(changed))
        self._save_lines(changed.name, lines)

    def stop_borrowing_from(self, lender: int) -> Query[None]:
        """Copies what any run lends, since the others are likely to leave soon after this one."""
        index, draft = self._index, self._draft
        if not 0 < index.first_lender <= lender:
            return
        for number in index.pages:
            yield from self._load_page(number)
        groups = [index.lines, *self._pages.values()]
        chunks = [(line, n) for lines in groups for line in lines.values() for n in line.chunks]
        unread = [(line.lenders.get(n, 0), n) for line, n in chunks if n not in self._chunks]
        yield from self._borrow_chunks([each for each in unread if each[0]])
        yield from draft.load_notes(_chunk_note(n) for its_lender, n in unread if not its_lender)
        signals: list[Signal] = []
        for line, number in chunks:
            signals += (each for each in (yield from self.chunk(line, number)) if each.lender)
        wanted = [(each.lender, _output_note(each.turn)) for each in signals]
        for (_, name), output in zip(wanted, (yield from _borrow(draft, wanted)), strict=True):
            draft.write_note(name, output)
        for signal in signals:
            signal.lender = 0
        for line, number in chunks:
            self._save_chunk(line, number)
        for lines in filter(None, groups):
            self._save_lines(next(iter(lines)), lines)
        index.first_lender = 0

    def _borrow_chunks(self, wanted: Sequence[tuple[int, int]]) -> Query[None]:
        notes = yield from _borrow(self._draft, [(lender, _chunk_note(n)) for lender, n in wanted])
        for (lender, number), note in zip(wanted, notes, strict=True):
            self._chunks[number] = msgpack.decode(note, type=list[Signal])
            for signal in self._chunks[number]:
                if signal.has_note:
                    signal.lender = signal.lender or lender

    def _load_page(self, number: int) -> Query[None]:
        if number in self._pages:
            return
        if lender := self._index.lenders.get(number):
            [note] = yield from _borrow(self._draft, [(lender, _page_note(number))])
            self._pages[number] = msgpack.decode(note, type=dict[str, Line])
            _name_lender(self._pages[number], lender)
        else:
            stored = yield from self._draft.decoded_note(_page_note(number), dict[str, Line])
            assert stored is not None
            self._pages[number] = stored

    def _lines_around(self, name: str) -> dict[str, Line]:
        """The index's lines if the name is among them, or else its page, which has been read."""
        lines = self._index.lines
        return lines if name in lines else self._pages.setdefault(_page_of(name), {})

    def _save_lines(self, name: str, lines: dict[str, Line]) -> None:
        if lines is not self._index.lines:
            number = _page_of(name)
            if lines:
                self._index.pages[number] = _oldest_marked(lines)[0]
            else:
                del self._index.pages[number]
            self._index.lenders.pop(number, None)
            self._draft.write_at_finish(_page_note(number), lines)
        self._draft.write_at_finish(_INDEX_NOTE, self._index)

    def _chunk_of(self, signal: Signal) -> int:
        line = self._lines_around(signal.name)[signal.name]
        return next(n for n in reversed(line.chunks) if n <= signal.turn)

    def _save_chunk(self, line: Line, number: int) -> None:
        line.lenders.pop(number, None)
        chunk = self._chunks[number]
        self._draft.write_note(_chunk_note(number), msgpack.encode(chunk) if chunk else b"")


def is_empty(draft: Draft) -> bool:
    return not (draft.state.waiting_signals or draft.state.buffered_signals)


def mailbox_of(draft: Draft) -> Query[Mailbox]:
    state = draft.state
    if Mailbox not in draft.facts or not state.waiting_signals:
        index = state.waiting_signals and (yield from draft.decoded_note(_INDEX_NOTE, _Index))
        draft.facts[Mailbox] = Mailbox(draft, index or _Index())
    mailbox: Mailbox = draft.facts[Mailbox]
    while state.buffered_signals:
        buffered = state.buffered_signals.pop(0)
        outcome = yield from draft.decoded_note(signal_note(buffered.digest), Outcome)
        assert outcome is not None
        yield from mailbox.put(buffered.ref, outcome, {})
        mailbox.mark(buffered.ref, to_offer=True)
    return mailbox


def inherit(draft: Draft, count: int) -> Query[None]:
    """Takes over the predecessor's waiting signals, which stay where they are."""
    predecessor = chains.number_in_chain(draft.key.id, draft.run) - 1
    [note] = yield from _borrow(draft, [(predecessor, _INDEX_NOTE)])
    index = msgpack.decode(note, type=_Index)
    _name_lender(index.lines, predecessor)
    index.lenders = dict.fromkeys(index.pages, predecessor) | index.lenders
    index.first_lender = index.first_lender or predecessor
    draft.write_note(_INDEX_NOTE, msgpack.encode(index))
    draft.state.waiting_signals = count


def _name_lender(lines: dict[str, Line], lender: int) -> None:
    """For lines that were read from this lender."""
    for line in lines.values():
        line.lenders = dict.fromkeys(line.chunks, lender) | line.lenders


def _borrow(draft: Draft, wanted: Sequence[tuple[int, str]]) -> Query[list[bytes]]:
    """Reads notes by their lenders and names, with their large values."""
    first_id = draft.run.first_id
    notes = [(chains.successor_id(first_id, lender - 1), name) for lender, name in wanted]
    values = (yield NeedOthersNotes(notes)) if notes else []
    for at, (run_id, _) in enumerate(notes):
        try:
            values[at] = yield from blob_refs.resolved_note(values[at], run_id)
        except blob_refs.BlobGone:
            # An output keeps its blob ref, so that the loss fails only a task that needs the value.
            if values[at].startswith(blob_refs.OPAQUE):
                raise
    return values


def _oldest_marked(lines: dict[str, Line]) -> tuple[int, str | None]:
    marked = ((line.chunks[0], name) for name, line in lines.items() if line.to_offer)
    return min(marked, default=(NEVER, None))


def _page_of(name: str) -> int:
    return crc32(name.encode()) % _PAGES


def _page_note(number: int) -> str:
    return f"signals/lines/{number}"


def _chunk_note(number: int) -> str:
    return f"signals/{number}"


def _output_note(turn: int) -> str:
    return f"signals/output/{turn}"

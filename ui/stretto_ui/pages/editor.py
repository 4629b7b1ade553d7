"""Writing a definition: it is checked and drawn as it is typed."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs
from starlette.responses import Response

from stretto_blueprint.cache import aside
from stretto_model import payloads
from stretto_model.definition.fields import Findings
from stretto_model.definition.validation import Checked
from stretto_model.errors import InvalidDefinition, LimitExceeded, Problem
from stretto_model.limits import MAX_INT32, MIB
from stretto_states import yaml_text
from stretto_states.checking import machine_in
from stretto_states.documents import holds_machine
from stretto_states.reading import read_machine
from stretto_states.resources import worker_types
from stretto_storage.ports import DefinitionKind
from stretto_ui import links
from stretto_ui.edits import Origin, carry_out, newest_version, plan_edit
from stretto_ui.json_text import indented, line_of_places, repeated_keys
from stretto_ui.page_requests import Form, PageRequest, ask, digest, done, whole_number
from stretto_ui.pages.definitions import NOUNS, drawing_of, shelf_of, source_of

MAX_EDITED_BYTES = MIB

_SYNTAX_LINE = re.compile(r": line (\d+)(?: column \d+|\. )")
_BLANKS = {
    DefinitionKind.WORKFLOWS: {
        "name": "greeting",
        "version": 1,
        "inputParameters": ["name"],
        "tasks": [
            {
                "name": "greet",
                "taskReferenceName": "greet",
                "type": "INLINE",
                "inputParameters": {
                    "expression": "'Hello, ' + $.name",
                    "name": "${workflow.input.name}",
                },
            },
            {"name": "approve", "taskReferenceName": "approve", "type": "HUMAN"},
        ],
        "outputParameters": {"greeting": "${greet.output.result}"},
    },
    DefinitionKind.TASKS: {"name": "encode", "retryCount": 3, "retryDelaySeconds": 10},
    DefinitionKind.EVENT_HANDLERS: {
        "name": "on_upload",
        "event": "conductor:upload:done",
        "active": True,
        "actions": [{"action": "start_workflow", "start_workflow": {"name": "greeting"}}],
    },
}


class _Draft(Form):
    text: str
    overwrite: str = ""
    origin_name: str = ""
    origin_version: str = ""
    origin_digest: str = ""
    agreed: str = ""

    def encoded(self) -> bytes:
        return _within_limit(self.text.encode())


async def page(page_request: PageRequest) -> Response:
    shelf, name = shelf_of(page_request), page_request.text("name")
    document, origin = _BLANKS[shelf], Origin()
    if name:
        # In this order, a change between the two reads is noticed when the text is registered.
        newest = await newest_version(page_request, shelf, name)
        source = _within_limit(await source_of(page_request))
        version = newest if (asked := page_request.number("version")) is None else asked
        document, origin = payloads.decode(source), Origin(name, version, digest(source, newest))
        if shelf is DefinitionKind.WORKFLOWS:
            # A change becomes the next version, unless its author says otherwise.
            document = {"name": name, "version": 0} | document | {"version": newest + 1}
    text = indented(payloads.encode(document))
    # Indenting makes it larger, and its author must hear of that before editing it.
    _within_limit(text.encode())
    return page_request.page(
        "editor.html", shelf=shelf, nouns=NOUNS, name=name, text=text, origin=_fields(origin)
    )


async def check(page_request: PageRequest) -> Response:
    shelf, draft = shelf_of(page_request), await page_request.form(_Draft)
    errors: Sequence[Problem] = []
    warnings: Sequence[Problem] = []
    try:
        warnings = (await _checked(page_request, draft)).warnings
    except InvalidDefinition as error:
        errors = error.problems
    machine = await aside(_machine_in, draft.encoded())
    source = payloads.encode(machine) if machine else draft.encoded()
    return page_request.page(
        "checked.html",
        task_types=await aside(_task_types, source) if machine and not errors else (),
        errors=errors,
        warnings=warnings,
        lines=await asyncio.to_thread(_lines, draft.text, errors or warnings),
        drawing=await drawing_of(source) if shelf is DefinitionKind.WORKFLOWS else None,
    )


async def register(page_request: PageRequest) -> Response:
    shelf, draft = shelf_of(page_request), await page_request.form(_Draft)
    checked = await _checked(page_request, draft)
    version = whole_number(draft.origin_version or "0", "origin_version")
    origin = Origin(draft.origin_name, min(version, MAX_INT32), draft.origin_digest)
    edit = await plan_edit(page_request, shelf, checked, origin, overwrite=bool(draft.overwrite))
    if edit.question and draft.agreed != edit.digest:
        return ask(edit.question, edit.digest)
    origin = await carry_out(page_request, shelf, edit)
    return done(
        "Registered.",
        links.definition(shelf, origin.name, origin.version),
        origin=_fields(origin),
        editor=links.definition(shelf, origin.name, origin.version, "edit"),
    )


async def _checked(page_request: PageRequest, draft: _Draft) -> Checked:
    checked = await page_request.plane.definitions.check(
        page_request.namespace, shelf_of(page_request), draft.encoded()
    )
    # A machine's own check covers this, and it may be YAML.
    if not await aside(holds_machine, checked.source):
        await asyncio.to_thread(_refuse_repeats, draft.text)
    return checked


def _refuse_repeats(text: str) -> None:
    """Only a key's last value would be stored, though the editor shows both."""
    findings = Findings()
    for key, line in repeated_keys(text):
        findings.error("", f"{key[:100]!r} is twice in one object: line {line}. Remove one.")
    findings.raise_errors()


def _machine_in(text: bytes) -> payloads.JsonObject | None:
    with suppress(InvalidDefinition):
        return machine_in(text)
    return None


def _task_types(source: bytes) -> list[str]:
    return worker_types(read_machine(payloads.decode(source)))


def _fields(origin: Origin) -> dict[str, object]:
    return {f"origin_{name}": value for name, value in structs.asdict(origin).items()}


def _within_limit(source: bytes) -> bytes:
    if len(source) > MAX_EDITED_BYTES:
        raise LimitExceeded(
            f"The editor takes {MAX_EDITED_BYTES // MIB} MiB. Keep a larger definition in a file, "
            "and use `stretto register`."
        )
    return source


def _lines(text: str, problems: Sequence[Problem]) -> list[int]:
    """The line of each problem, or 0."""
    places = {problem.place for problem in problems if problem.place}
    is_json = text.lstrip("\ufeff \t\r\n").startswith(("{", "["))
    find = line_of_places if is_json else yaml_text.line_of_places
    lines = find(text, places) if places else {}
    return [
        int(match[1])
        if not problem.place and (match := _SYNTAX_LINE.search(problem.message))
        else lines.get(problem.place, 0)
        for problem in problems
    ]

"""Log records as lines of JSON."""

import logging
import re
import sys
import traceback
from datetime import UTC, datetime

import msgspec

# Its id stays, which is enough to find it in `stretto token list`.
_TOKEN = re.compile(r"(stretto_[0-9a-f]{12}_)[A-Za-z0-9_-]{43}")
_MOST_CAUSES = 10


class JsonLines(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        message = getattr(record, "without_payload", None) or record.getMessage()
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "service": self._service,
            "logger": record.name,
            # A file's name can hold half characters, which JSON cannot.
            "message": message.encode(errors="backslashreplace").decode(),
            **_trace_ids(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["errors"] = [_describe(each) for each in _with_causes(error)]
        return _TOKEN.sub(r"\1...", msgspec.json.encode(line).decode())


def _trace_ids() -> dict[str, str]:
    # If nothing has imported it, there is no span.
    if trace := sys.modules.get("opentelemetry.trace"):
        span = trace.get_current_span().get_span_context()
        if span.is_valid:
            return {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"}
    return {}


def _with_causes(error: BaseException) -> list[BaseException]:
    errors = [error]
    for each in errors:
        if len(errors) >= _MOST_CAUSES:
            break
        if isinstance(each, BaseExceptionGroup):
            errors.extend(each.exceptions)
        elif cause := each.__cause__ or (None if each.__suppress_context__ else each.__context__):
            errors.append(cause)
    return errors[:_MOST_CAUSES]


def _describe(error: BaseException) -> dict[str, object]:
    """Without its text, which often quotes the value that it could not handle."""
    stack = [
        f"{frame.f_code.co_filename!a}"[1:-1] + f":{line} in {frame.f_code.co_qualname}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return {"type": type(error).__name__, "stack": stack}

"""Structured logs: one JSON object a line, with neither patient data nor secrets in it."""

import json
import logging
import math
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType

_OWN = __name__.partition(".")[0]
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}  # the last is uvicorn's
_FRAMES = 8  # the innermost
_CAUSES = 4

log = logging.getLogger(__name__)


class JsonFormatter(logging.Formatter):
    """Our own messages and `extra` fields are written to be logged. All other text could quote a record or a secret."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
        }
        if _is_own(record):
            extra = {key: value for key, value in vars(record).items() if key not in _STANDARD and key not in line}
            line |= {key: _plain(value) for key, value in extra.items()}
        error = record.exc_info[1] if record.exc_info else record.msg
        if isinstance(error, BaseException):
            line["exception"] = _describe(error)
        return json.dumps(line, separators=(",", ":"))


def configure(level: str | int = "info") -> None:
    """Send the process's logs, warnings and uncaught errors to standard error. Libraries are quiet below warning."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    own = logging.getLogger(_OWN)
    own.setLevel(level.upper() if isinstance(level, str) else level)
    logging.basicConfig(handlers=[handler], level=max(own.level, logging.WARNING), force=True)
    handler.addFilter(lambda record: _is_own(record) or record.levelno >= logging.root.level)  # some set their own
    # Python's own reports of these quote the text, and are not JSON.
    logging.raiseExceptions = False
    sys.excepthook = _uncaught
    threading.excepthook = lambda failure: _uncaught(failure.exc_type, failure.exc_value, failure.exc_traceback)
    sys.unraisablehook = lambda failure: _uncaught(failure.exc_type, failure.exc_value, failure.exc_traceback)
    warnings.showwarning = _warned


def _uncaught(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    if not issubclass(kind, SystemExit):
        log.error("an error was not caught", exc_info=error, extra={"in_thread": threading.current_thread().name})


def _warned(message: object, category: type[Warning], filename: str, lineno: int, *_: object, **__: object) -> None:
    log.warning("Python gave a warning", extra={"category": category.__name__, "at": _place(filename, lineno)})


def _is_own(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] == _OWN


def _message(record: logging.LogRecord) -> str:
    def safe(value: object) -> object:
        if isinstance(value, BaseException):
            return type(value).__name__
        return value if _is_own(record) or isinstance(value, int | float | None) else f"<{type(value).__name__}>"

    template, values = str(record.msg if isinstance(record.msg, str) else safe(record.msg)), record.args
    if not values:
        # asyncio, for one, appends the objects involved, with their exceptions, on further lines.
        return template if _is_own(record) else template.partition("\n")[0]
    try:
        if isinstance(values, tuple):
            return template % tuple(map(safe, values))
        return template % {key: safe(value) for key, value in values.items()}
    except (TypeError, ValueError, KeyError):
        return template


def _plain(value: object) -> object:
    """As JSON can hold it."""
    if isinstance(value, BaseException):
        return type(value).__name__
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _describe(error: BaseException, causes: int = _CAUSES) -> dict[str, object]:
    """Its class and where it was raised, innermost first, but not its text."""
    frames = list(traceback.walk_tb(error.__traceback__))[::-1][:_FRAMES]
    described: dict[str, object] = {
        "class": type(error).__name__,
        "at": [f"{_place(frame.f_code.co_filename, line)} in {frame.f_code.co_name}" for frame, line in frames],
    }
    if isinstance(error, OSError) and isinstance(error.errno, int):
        described["errno"] = error.errno
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return described | {"cause": _describe(cause, causes - 1)} if cause and causes else described


def _place(filename: str, line: int) -> str:
    return f"{'/'.join(Path(filename).parts[-2:])}:{line}"

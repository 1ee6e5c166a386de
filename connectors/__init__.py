"""All that crosses the process boundary."""

from typing import TYPE_CHECKING, Any

from . import logs

if TYPE_CHECKING:
    from .logs import Log, LogOptions, read_log, write_log

__all__ = ["Log", "LogOptions", "read_log", "write_log"]


def __getattr__(name: str) -> Any:
    if name not in logs.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(logs, name)

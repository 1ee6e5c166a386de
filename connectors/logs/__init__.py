"""Event logs in files and data frames."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .options import LogOptions
    from .reading import Log, read_log
    from .writing import write_log

__all__ = ["Log", "LogOptions", "read_log", "write_log"]
_MODULES = {"Log": ".reading", "LogOptions": ".options", "read_log": ".reading", "write_log": ".writing"}


def __getattr__(name: str) -> Any:
    # Loaded on use, so that the command line can list the options without importing polars.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)

"""Running cases, their prefix encoder and the predictors, behind one `Engine`."""

from .errors import InputError
from .events import Event, EventBatch
from .settings import Settings

__all__ = ["Event", "EventBatch", "InputError", "Settings"]

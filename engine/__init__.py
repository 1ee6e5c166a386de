"""Running cases, their prefix encoder and the predictors, behind one `Engine`."""

from .engine import Engine
from .errors import InputError
from .events import Event, EventBatch
from .predictions import Prediction, PredictionBatch
from .settings import RiverModel, Settings

__all__ = ["Engine", "Event", "EventBatch", "InputError", "Prediction", "PredictionBatch", "RiverModel", "Settings"]

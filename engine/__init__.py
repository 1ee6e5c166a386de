"""Running cases, their prefix encoder and the predictors, behind one `Engine`."""

from ..models.errors import InputError
from .engine import Engine
from .events import Event, EventBatch
from .predictions import OpenCase, Prediction, PredictionBatch
from .settings import RiverModel, Settings

__all__ = [
    "Engine",
    "Event",
    "EventBatch",
    "InputError",
    "OpenCase",
    "Prediction",
    "PredictionBatch",
    "RiverModel",
    "Settings",
]

"""Drives the engine from a log, scores its predictions and reports on them."""

from .driver import replay
from .result import Replay

__all__ = ["Replay", "replay"]

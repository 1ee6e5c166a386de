"""From relational tables to an event log, by a declarative mapping."""

from .lifter import Lifted, lift
from .loading import BUILT_IN, load_mapping, template
from .mapping import Mapping

__all__ = ["BUILT_IN", "Lifted", "Mapping", "lift", "load_mapping", "template"]

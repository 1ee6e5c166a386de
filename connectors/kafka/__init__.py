"""Kafka: a sink, and the service that shares a topic's partitions with other workers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .service import KafkaService
    from .sink import KafkaSink

__all__ = ["KafkaService", "KafkaSink"]
_MODULES = {"KafkaService": ".service", "KafkaSink": ".sink"}  # loaded on use: every command reads `options`


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)

"""Watches the topic from a thread of its own: a consumer that hears nothing cannot tell quiet from an outage."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...models.errors import InputError
from .client import BrokerError, Client, Surveyor

_EVERY = 1.0  # seconds

log = logging.getLogger(__name__)


class Survey:
    """`partitions` counts the topic's, and `ends` has the end offsets of those that `owned` gives."""

    def __init__(self, client: Client, owned: Callable[[], list[int]]) -> None:
        self.partitions = 0
        self.ends: dict[int, int] = {}
        self.trouble: str | None = "connecting to Kafka"
        self._client, self._owned = client, owned
        self._surveyor: Surveyor | None = None
        self._turn = threading.Lock()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            trouble = self._look()
            if trouble != self.trouble:
                level = logging.WARNING if trouble else logging.INFO
                log.log(level, "the topic's state has changed", extra={"state": trouble or "reachable"})
            self.trouble = trouble
            stop.wait(_EVERY)
        with self._turn:
            if self._surveyor:
                self._surveyor.close()
                self._surveyor = None

    def bounds(self, partition: int) -> tuple[int, int]:
        """Its first offset and its end, asked anew. Like `committed`, it is for any thread, and raises BrokerError."""
        with self._asking() as surveyor:
            self.ends = self.ends | surveyor.ends([partition])
            return surveyor.starts([partition])[partition], self.ends[partition]

    def committed(self, partition: int) -> int | None:
        with self._asking() as surveyor:
            return surveyor.committed(partition)

    @contextmanager
    def _asking(self) -> Iterator[Surveyor]:
        with self._turn:
            self._surveyor = self._surveyor or self._client.surveyor()
            yield self._surveyor

    def _look(self) -> str | None:
        try:
            with self._asking() as surveyor:
                if not (partitions := surveyor.partitions()):
                    return f"the topic {self._client.topic} does not exist"
                self.partitions = partitions
                self.ends = surveyor.ends(self._owned())
        except (BrokerError, InputError) as error:
            return f"cannot reach Kafka: {error}"
        return None

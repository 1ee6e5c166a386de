"""Carries lessons between workers, as small Parquet files in the shared storage. Losing one loses no event.

A worker writes at most one file a round and reads the others'. A round lasts longer the more workers there are, so
each reads about ten files a second, however many they are.
"""

import io
import logging
import secrets
import threading
import time
from collections.abc import Callable

import msgspec
import polars as pl

from ...models.errors import InputError
from .folder import Folder, StorageError
from .lessons import Lesson, Lessons, batch_of, joined

_SECONDS_A_WORKER = 0.1  # in a round
_ROUNDS_KEPT = 50
_INDEX = "foretrace.lessons"  # in a file's metadata: each lesson's partition, start, stop and number of rows

log = logging.getLogger(__name__)


class Exchange:
    """`share` gives this worker's partitions, and the number of all. `outbox` takes the lessons to be sent."""

    def __init__(self, folder: Folder, inbox: Lessons, share: Callable[[], tuple[list[int], int]]) -> None:
        self.outbox = Lessons()
        self._folder, self._inbox, self._share = folder, inbox, share
        self._writer, self._sent, self._failing = secrets.token_hex(4), 0, False
        self._known: set[str] = set()

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_SECONDS_A_WORKER * self._workers()):
            self.trade()
        self.trade()

    def trade(self) -> None:
        owned, partitions = self._share()
        lessons, self._sent = self.outbox.since(self._sent)
        if len(owned) == partitions:  # it is alone
            return
        try:
            if lessons:
                self._send(lessons)
            if owned:
                self._receive(prune=0 in owned)
            self._failing = False
        except StorageError as error:
            if not self._failing:
                log.warning("lessons cannot be shared for now", extra={"cause": error.strerror})
            self._failing = True

    def _workers(self) -> int:
        """An estimate, from an even split."""
        owned, partitions = self._share()
        return max(-(-partitions // len(owned)), 1) if owned else 1

    def _send(self, lessons: list[Lesson]) -> None:
        index, file = [(*lesson[:3], lesson.frame.height) for lesson in lessons], io.BytesIO()
        joined(lessons).write_parquet(file, statistics=False, metadata={_INDEX: msgspec.json.encode(index).decode()})
        name = f"{time.time_ns():020}-{self._writer}.parquet"
        self._known.add(name)
        self._folder.write(name, file.getvalue())

    def _receive(self, prune: bool) -> None:
        names = sorted(self._folder.names(), key=lambda name: name.lstrip("."))
        kept = _ROUNDS_KEPT * self._workers()
        self._known.intersection_update(names)
        for name in names[-kept:]:
            if name not in self._known and not name.startswith("."):
                if content := self._folder.read(name):
                    self._take(name, content)
                self._known.add(name)
        for name in names[:-kept] if prune else ():
            self._folder.remove(name)

    def _take(self, name: str, content: bytes) -> None:
        try:
            frame, metadata = pl.read_parquet(io.BytesIO(content)), pl.read_parquet_metadata(io.BytesIO(content))
            index = msgspec.json.decode(metadata[_INDEX], type=list[tuple[int, int, int, int]])
            batch_of(frame)  # checks the columns here, where a failure stops no engine
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, InputError, KeyError, ValueError, OSError):
            log.warning("a file of lessons is damaged", extra={"file": name})
            return
        row = 0
        for partition, start, stop, rows in index:
            self._inbox.add(Lesson(partition, start, stop, frame.slice(row, rows)))
            row += rows

"""The partitions that the group has given this worker, from their restore to their last checkpoint."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future, wait

from ...engine.live.processor import Processor
from .keeper import Context, Keeper
from .lessons import Lessons
from .partition import Partition

log = logging.getLogger(__name__)


class Assignment:
    """A consumer's listener. Other threads may read `ready` and `restoring`, which are replaced and never changed."""

    def __init__(self, context: Context, lessons: Lessons) -> None:
        self.ready: dict[int, Partition] = {}
        self.restoring: dict[int, Future[tuple[Processor, bool]]] = {}
        self.assigned_at = 0.0
        self._context, self._lessons = context, lessons
        self._keepers: dict[int, Keeper] = {}  # the latest of each partition, which may have gone

    @property
    def numbers(self) -> list[int]:
        return sorted({*self.restoring, *self.ready})

    def trouble(self) -> str | None:
        for number in self.numbers:
            if trouble := self._keepers[number].trouble:
                return f"partition {number}: {trouble}"
        return f"restoring {len(self.restoring)} partitions" if self.restoring else None

    def assigned(self, partitions: list[int]) -> None:
        if new := [number for number in partitions if number not in self.numbers]:
            log.info("partitions were assigned", extra={"partitions": new})
            self.assigned_at = time.monotonic()
        for number in new:
            self._keepers[number] = Keeper(self._context, number, self._keepers.get(number))
            self.restoring = self.restoring | {number: self._keepers[number].restore()}

    def revoked(self, partitions: list[int]) -> None:
        self.release(partitions)

    def lost(self, partitions: list[int]) -> None:
        log.warning("partitions were lost", extra={"partitions": partitions})
        self._drop(partitions)

    def release(self, partitions: list[int]) -> dict[int, int]:
        """Checkpoint and drop them, so that their next owner repeats nothing. Returns the offsets that were saved."""
        saves = self._drop(partitions)
        wait(saves.values(), self._context.processors.live.drain_timeout.total_seconds())
        saved = {number: save.result() for number, save in saves.items() if save.done() and not save.exception()}
        if unsaved := sorted(saves.keys() - saved.keys()):
            log.warning("partitions were given up without a last checkpoint", extra={"partitions": unsaved})
        for number in unsaved:
            self._keepers[number].abandon()
        if partitions:
            log.info("partitions were given up", extra={"partitions": partitions})
        return saved

    def abandon(self) -> None:
        """Drop all, and save nothing more."""
        for keeper in self._keepers.values():
            keeper.abandon()
        self._forget(self.numbers)

    def collect(self) -> dict[int, int]:
        """Take in the jobs that have ended, and raise what they did. Returns the offsets that were saved."""
        for number, restore in self.restoring.items():
            if restore.done():
                partition = Partition(self._context, number, self._keepers[number], *restore.result(), self._lessons)
                self.ready = self.ready | {number: partition}
                self.restoring = {other: each for other, each in self.restoring.items() if other != number}
        saved = {}
        for number, partition in self.ready.items():
            if partition.saving and partition.saving.done():
                saving, partition.saving = partition.saving, None
                saved[number] = saving.result()
        return saved

    def _drop(self, partitions: list[int]) -> dict[int, Future[int]]:
        """Start their last checkpoints."""
        saves = {}
        for number in partitions:
            if partition := self.ready.get(number):
                partition.save()
                saves |= {number: partition.saving} if partition.saving else {}
            elif number in self.restoring:
                self._keepers[number].abandon()
        self._forget(partitions)
        return saves

    def _forget(self, partitions: Iterable[int]) -> None:
        gone = set(partitions)
        self.ready = {number: each for number, each in self.ready.items() if number not in gone}
        self.restoring = {number: each for number, each in self.restoring.items() if number not in gone}
        for number in gone:
            self._context.metrics.set_lag(str(number), None)

"""Restores and saves one partition's state, off the polling thread. This is the one place with the commit order."""

import io
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...engine.live.metrics import Metrics
from ...engine.live.outlets import Outlets
from ...engine.live.processor import Processor
from ...engine.live.processors import Processors, SettingsChangedError
from ...engine.snapshot import Snapshot
from ...models.errors import InputError
from .checkpoints import Checkpoints
from .client import BrokerError, OffsetGoneError
from .folder import Folder, StorageError
from .survey import Survey

_RETRY_SECONDS = 0.5
_RESTORES_AT_ONCE = 2  # each needs memory for a second copy of its state

Result = TypeVar("Result")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    """What a worker's partitions have in common."""

    topic: str
    folder: Folder
    processors: Processors
    outlets: Outlets
    metrics: Metrics
    survey: Survey
    restores: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(_RESTORES_AT_ONCE))


class AbandonedError(Exception):
    """The job was no longer wanted."""


def offset_of(processor: Processor) -> int:
    """Of the next record to be applied."""
    return int(processor.place.resume[processor.place.name])


class Keeper:
    """Runs jobs one after another, and tries each until it works or is abandoned. `job` is the latest."""

    def __init__(self, context: Context, number: int, earlier: "Keeper | None") -> None:
        """`earlier` kept this partition when the worker last had it."""
        self.trouble: str | None = None
        self.job: Future[Any] | None = None
        self._context, self._number, self._earlier = context, number, earlier
        self._checkpoints: Checkpoints | None = None
        self._abandoned = threading.Event()

    def restore(self) -> Future[tuple[Processor, bool]]:
        """The processor, and whether a checkpoint holds it."""
        return self._start(self._restore)

    def save(self, processor: Processor) -> Future[int]:
        """The offset that was saved. The future raises FencedError. Call it between two turns of the processor."""
        # One snapshot holds the state and the offset: saved apart, a crash between them would lose or repeat events.
        snapshot, offset, records = processor.checkpoint(), offset_of(processor), processor.place.records
        mark = self._context.outlets.mark()
        return self._start(lambda: self._save(snapshot, mark, offset, records))

    def abandon(self) -> None:
        self._abandoned.set()

    def _save(self, snapshot: Snapshot, mark: list[int], offset: int, records: int) -> int:
        assert self._checkpoints
        # Outputs first: nothing makes them again once a checkpoint is past their events.
        while not self._context.outlets.flushed(mark, _RETRY_SECONDS):
            self._go_on()
        file = io.BytesIO()
        snapshot.write(file)
        try:
            # Under this owner's epoch: a worker that was replaced unawares must not set the partition back.
            self._checkpoints.save(file.getvalue())
        except StorageError:
            self._context.metrics.checkpoint_failed()
            raise
        self._context.metrics.checkpointed(str(self._number), records)
        # Only now may the group hear of the offset, or its lag would hide work that a crash undoes.
        return offset

    def _restore(self) -> tuple[Processor, bool]:
        context, number = self._context, self._number
        if self._earlier and self._earlier.job:  # the claim would fence this worker's own last checkpoint
            wait([self._earlier.job], context.processors.live.drain_timeout.total_seconds())
            self._earlier.abandon()
        self._earlier = None
        with context.restores:
            self._go_on()
            # The claim comes before the reading, or the last owner could go on saving after what was read.
            self._checkpoints = self._checkpoints or Checkpoints(context.folder / str(number), str(number))
            try:
                processor = self._checkpoints.restore(context.processors.restore)
            except SettingsChangedError as error:
                raise InputError(f"topic {context.topic}, partition {number}: {error}") from None
            if processor is None:
                return self._new(damaged=self._checkpoints.damaged > 0), False
        offset, (start, end) = offset_of(processor), context.survey.bounds(number)
        if not start <= offset <= end:  # or the worker would call itself ready with a gap in its stream
            raise OffsetGoneError(context.topic, number, offset)
        log.info("a partition is restored", extra={"partition": number, "offset": offset})
        return processor, True

    def _new(self, damaged: bool) -> Processor:
        context, number = self._context, self._number
        (start, _), had_state = context.survey.bounds(number), damaged or bool(context.survey.committed(number))
        if had_state and start > 0:
            raise InputError(
                f"topic {context.topic}, partition {number}: its checkpoints are {'damaged' if damaged else 'missing'}"
                f", and the state cannot be rebuilt, because the topic now starts at offset {start}. Check that all "
                "workers share one state folder, or put back a copy of it. To start afresh, use a new kafka_group"
            )
        if had_state:
            log.warning("a partition has no sound checkpoint, and is rebuilt", extra={"partition": number})
        else:
            log.info("a partition is new", extra={"partition": number, "offset": start})
        processor = context.processors.new(f"{context.topic}-{number}")
        processor.place.resume[processor.place.name] = b"%d" % start
        return processor

    def _start(self, work: Callable[[], Result]) -> Future[Result]:
        before, job = self.job, Future[Result]()

        def run() -> None:
            wait([before] if before else [])  # or an older state could get the later name
            try:
                job.set_result(self._persist(work))
            except BaseException as error:  # the polling thread raises it
                job.set_exception(error)

        self.job = job
        threading.Thread(target=run, name=f"partition {self._number}", daemon=True).start()
        return job

    def _persist(self, work: Callable[[], Result]) -> Result:
        while True:
            self._go_on()
            try:
                result, self.trouble = work(), None
                return result
            except (StorageError, BrokerError) as error:
                failing = "the state's storage" if isinstance(error, StorageError) else "Kafka"
                if not self.trouble:
                    details = {"partition": self._number, "failing": failing, "cause": error.strerror}
                    log.warning("a partition cannot be restored or saved, and will be tried again", extra=details)
                self.trouble = f"{failing} is failing: {error.strerror}"
                self._abandoned.wait(_RETRY_SECONDS)

    def _go_on(self) -> None:
        if self._abandoned.is_set():
            raise AbandonedError

"""A partition that has been restored: its engine's turns, its lessons and when it needs a checkpoint."""

import time
from concurrent.futures import Future
from operator import ne

from ...engine.live.ports import Delivery, Messages, Outputs
from ...engine.live.processor import Processed, Processor
from .inbox import Inbox
from .keeper import Context, Keeper, offset_of
from .lessons import Lesson, Lessons, Student

TURN = 2500
"""Records. A turn costs a few milliseconds however small it is, and smaller ones learn little better."""
_STUDY_EVERY = 0.2  # seconds, or once a turn's worth waits: a batch takes a millisecond or two however small it is


class Partition:
    """For the polling thread. `saved` says whether a checkpoint holds the processor as it is."""

    def __init__(
        self, context: Context, number: int, keeper: Keeper, processor: Processor, saved: bool, lessons: Lessons
    ) -> None:
        self.number, self.keeper, self.processor = number, keeper, processor
        self.inbox = Inbox(offset_of(processor))
        self.reading = False
        self.saving: Future[int] | None = None
        self.fed_at = self._studied_at = time.monotonic()
        self._context, self._student = context, Student(processor, number, lessons)
        self._every = context.processors.live.checkpoint_every.total_seconds()
        # A new one is saved at once, so that its first offset is on record if retention overtakes it.
        self._changed, self._save_at = not saved, time.monotonic() + self._every * saved

    def take_turn(self) -> Lesson | None:
        context, name = self._context, self.processor.place.name
        records, arrived = self.inbox.take(TURN)
        start, stop = offset_of(self.processor), records.offsets[-1] + 1
        delivery = Delivery(name, records.offsets, records.values, b"%d" % stop)
        self._changed = True
        processed = self.processor.process([delivery], by_position=True, engines=context.survey.partitions)
        self._put(processed.outputs)
        context.metrics.observe_latency(time.monotonic() - arrived, len(records.offsets))
        if misplaced := _misplaced(records.keys, processed):
            context.metrics.misplaced(misplaced)
        return Lesson.of(self.number, start, stop, processed.lesson) if processed.lesson else None

    def study(self) -> None:
        """If it is time to."""
        waiting = self._student.waiting
        if waiting >= TURN or (waiting and time.monotonic() - self._studied_at >= _STUDY_EVERY):
            self._changed |= self._student.study()
            self._studied_at = time.monotonic()
            discovery = self.processor.engine.discovery
            if discovery and discovery.drifts_noticed > self.processor.place.drifts_sent:
                self._put(self.processor.process([]).outputs)  # or it would wait for this partition's next record

    def pass_time(self, caught_up: bool) -> None:
        self.processor.poll()
        if not caught_up:  # or events that still wait in Kafka would find their cases closed
            self.processor.hold_clock()
        elif (clock := self.processor.quiet_clock()) is not None:
            self.processor.tick(clock)
            self._changed = True

    @property
    def due(self) -> bool:
        return self._changed and time.monotonic() >= self._save_at

    def save(self) -> None:
        """If anything has changed."""
        if self._changed:
            self.saving = self.keeper.save(self.processor)
            self._changed, self._save_at = False, time.monotonic() + self._every

    def _put(self, outputs: Outputs) -> None:
        if self.number and None in outputs.alerts.keys:  # every engine notices the same drifts, which have no key
            alerts = [(key, value) for key, value in zip(*outputs.alerts, strict=True) if key is not None]
            outputs = outputs._replace(alerts=Messages([key for key, _ in alerts], [value for _, value in alerts]))
        self._context.outlets.put(outputs)


def _misplaced(keys: list[bytes | None], processed: Processed) -> int:
    """How many of the events have a key that is not their case."""
    cases, predictions = processed.outputs.predictions
    if len(cases) < len(keys):
        predicted = set(predictions)
        keys = [key for key, answer in zip(keys, processed.answers, strict=True) if answer in predicted]
    return sum(map(ne, keys, (case and case.encode() for case in cases)))

"""One engine and its place in one stream: records in, messages out. Like the engine, it does no I/O."""

import time
from collections.abc import Sequence
from typing import IO, NamedTuple, Self
from zoneinfo import ZoneInfo

import msgspec
import polars as pl

from ...models.errors import InputError
from ...models.tracking import MOST_BITS
from .. import snapshot
from ..engine import Engine
from ..events import EPOCH, MICROSECOND, Event, EventBatch
from ..predictions import PredictionBatch
from ..quality import Quality
from ..snapshot import Snapshot
from ..vocabulary import OTHER
from . import wire
from .alerts import raise_alerts
from .ports import Delivery, Messages, Outputs

_ALL_SHARED = 20_000
"""Every case is a lesson for the other engines until this one has seen so many, its own and theirs."""
_CONFORMANCE_MEMORY = 2000  # events
_LAST_INSTANT = 253_402_128_000_000_000  # two days before the year 10,000


class Place(msgspec.Struct):
    """What a checkpoint holds beside the engine."""

    name: str  # of the stream. It starts the id of each output
    records: int = 0
    resume: dict[str, bytes] = {}  # by source
    dead_letters: int = 0
    alerts: int = 0
    drifts_sent: int = 0
    episodes: set[int] = set()
    surprise: tuple[float, float, float] = (0.0, 0.0, 0.0)  # fading sums: of events, their bits and impossible steps


class Processed(NamedTuple):
    outputs: Outputs
    answers: list[bytes]  # for each record: its prediction, its dead letter, or that it is a duplicate
    lesson: EventBatch | None  # events for the other engines to `study`


class Readings(NamedTuple):
    """For metrics. `counters` are the engine's, with `records`, `dead_letters` and `alerts`."""

    counters: dict[str, int]
    quality: Quality
    surprise_bits: float | None
    impossible_share: float | None
    model_swapped_at: float | None  # by time.time()
    refit_seconds: float | None


class Processor:
    def __init__(self, engine: Engine, place: Place, alert_threshold: float | None = None) -> None:
        self.engine, self.place, self._threshold = engine, place, alert_threshold
        self._zone = ZoneInfo(engine.settings.timezone)
        self._heard = time.monotonic()

    @classmethod
    def restore(cls, file: IO[bytes], alert_threshold: float | None = None) -> Self:
        """From a checkpoint. Raises InputError if it is damaged."""
        engine, notes = snapshot.read(file, live=True)
        try:
            return cls(engine, msgspec.msgpack.decode(notes, type=Place), alert_threshold)
        except msgspec.DecodeError:
            raise InputError("it is a snapshot of an engine, not a service's checkpoint") from None

    def checkpoint(self) -> Snapshot:
        """The state and the sources' offsets, together. Save it only once the outputs so far have been flushed."""
        return Snapshot.of(self.engine, msgspec.msgpack.encode(self.place))

    def process(self, deliveries: Sequence[Delivery], *, by_position: bool = False, engines: int = 1) -> Processed:
        """An output's id ends in its record's number, or with `by_position` in its position in the one source.

        `engines` is how many share the stream. If there are others, a sample of the cases comes back as a lesson.
        """
        ids, answers, events, letters = self._read(deliveries, by_position)
        result = self.engine.process(list(events.values()))
        rows = list(events)
        for index in result.duplicates:
            row = rows[index]
            answers[row] = wire.encode(wire.Duplicate("duplicate", ids[row], events.pop(row).case))
        taken = [ids[row] for row in events]
        lines = wire.prediction_lines(result.frame, taken)
        for row, line in zip(events, lines, strict=True):
            answers[row] = line
        self._note_surprise(result.frame["surprise"])
        if events:
            self._heard = time.monotonic()
        predictions = Messages([event.case for event in events.values()], lines)
        outputs = Outputs(predictions, self._alerts(result, taken), Messages([None] * len(letters), letters))
        return Processed(
            outputs, answers, self._lesson(result, list(events.values()), engines) if engines > 1 else None
        )

    def quiet_clock(self) -> int | None:
        """The time to `tick` to while no events come: event time goes on as the wall clock does. None if too soon."""
        timeout, stream = self.engine.settings.idle_timeout, self.engine.store.stream
        quiet = time.monotonic() - self._heard
        if timeout is None or stream.open == stream.open_studied or quiet < max(timeout.total_seconds() / 100, 1):
            return None
        return min(int(stream.clock) + int(quiet * 1e6), _LAST_INSTANT)

    def hold_clock(self) -> None:
        """The silence so far does not count, because events could not have come."""
        self._heard = time.monotonic()

    def tick(self, clock: int) -> None:
        closed = self.engine.advance_clock(EPOCH + clock * MICROSECOND)
        self.place.episodes.difference_update(closed["case_number"].to_list())
        self._heard = time.monotonic()

    def readings(self) -> Readings:
        """Any thread may call this: it reads only arrays that never move."""
        place, discovery = self.place, self.engine.discovery
        own = {"records": place.records, "dead_letters": place.dead_letters, "alerts": place.alerts}
        events, bits, impossible = place.surprise
        conformance = (bits / events, impossible / events) if events else (None, None)
        model = (discovery.swapped_at, discovery.refit_seconds) if discovery else (None, None)
        return Readings(self.engine.counters | own, self.engine.quality, *conformance, *model)

    def _read(
        self, deliveries: Sequence[Delivery], by_position: bool
    ) -> tuple[list[str], list[bytes], dict[int, Event], list[bytes]]:
        """Each record's id and, for a dead letter, its answer; the events by their row; and the dead letters."""
        place, known = self.place, self.engine.vocabulary.activities
        ids, answers, events, letters, new = [], [], {}, [], set()
        for delivery in deliveries:
            for position, record in zip(delivery.positions, delivery.records, strict=True):
                ids.append(f"{place.name}:{position if by_position else place.records + len(ids)}")
                try:
                    event = wire.read_event(record)
                    if event.activity not in known and event.activity not in new:
                        if len(known) + len(new) >= OTHER - 1 and not self.engine.vocabulary.activity_roles(
                            event.activity
                        ):
                            raise InputError(
                                f"the activity is new, and the limit of {OTHER - 1:,} distinct ones is reached"
                            )
                        new.add(event.activity)
                    events[len(answers)] = event
                    answers.append(b"")
                except InputError as error:
                    letters.append(wire.dead_letter(ids[-1], delivery.source, position, str(error), record))
                    answers.append(letters[-1])
            if delivery.resume:
                place.resume[delivery.source] = delivery.resume
        place.records += len(ids)
        place.dead_letters += len(letters)
        return ids, answers, events, letters

    def _alerts(self, result: PredictionBatch, ids: list[str]) -> Messages:
        place, discovery = self.place, self.engine.discovery
        alerts = raise_alerts(result, ids, self._threshold, place.episodes) if self._threshold else []
        place.alerts += len(alerts)
        messages = Messages([alert.case for alert in alerts], [wire.encode(alert) for alert in alerts])
        # By count, not from `result`, so that a drift that was noticed while studying goes out too.
        if discovery and (unsent := discovery.drifts_noticed - place.drifts_sent):
            for drift in discovery.drifts[-unsent:]:
                head = {"type": "drift", "id": f"{place.name}:drift:{drift.finished_cases}"}
                messages.keys.append(None)
                messages.values.append(wire.encode(head | msgspec.structs.asdict(drift)))
            place.drifts_sent += unsent
        return messages

    def _note_surprise(self, surprise: pl.Series) -> None:
        if len(bits := surprise.drop_nulls().to_numpy()):
            kept = (1 - 1 / _CONFORMANCE_MEMORY) ** len(bits)
            events, total, impossible = (kept * each for each in self.place.surprise)
            self.place.surprise = (
                events + len(bits),
                total + float(bits.sum()),
                impossible + int((bits >= MOST_BITS).sum()),
            )

    def _lesson(self, result: PredictionBatch, events: list[Event], engines: int) -> EventBatch | None:
        """Later on, one case in `engines` is shared, so that each engine studies about as much as it has of its own."""
        numbers = result.frame["case_number"].to_numpy()
        shared = (numbers <= _ALL_SHARED) | (numbers * 0x9E3779B1 % (1 << 32) * engines < 1 << 32)
        if not shared.any():
            return None
        attributes = {name for name, _ in self.engine.vocabulary.attributes}
        return EventBatch.of(
            [event for event, chosen in zip(events, shared, strict=True) if chosen], self._zone, attributes
        )

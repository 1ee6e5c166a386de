"""The engine: events in, predictions out. It is synchronous and does no I/O."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, ClassVar

import numpy as np
import polars as pl

from ..models.compiled import Array, compiled_for
from ..models.errors import InputError
from . import step
from .cases import COUNTERS, STUDIED_KEY
from .discovery import Discovery
from .events import EPOCH, EVENT_SCHEMA, Event, EventBatch, event_from, microseconds
from .features import named_features
from .keys import NO_KEY, key_of, place_of
from .packing import NO_EVENTS, Packed, Packer
from .plugins import Observation, keep_for_scoring, plugins_for
from .predictions import (
    OpenCase,
    Prediction,
    PredictionBatch,
    closed_frame,
    one_prediction,
    open_case,
    prediction_frame,
)
from .quality import Quality, quality_of
from .settings import Settings
from .state import Store
from .step import Output
from .vocabulary import STUDIED, Vocabulary
from .worker import Worker

_DAY = 86_400_000_000  # microseconds


class Engine:
    """Follows running cases, and after each event learns from it and predicts.

    >>> engine = Engine(outcome="ICU admission", cleared_by="Discharge")
    >>> prediction = engine.process_one({"case": "p17", "activity": "Triage", "time": "2026-03-01T10:00:00Z"})
    >>> prediction.position, 0 < prediction.risk < 1
    (1, True)

    Keywords are the fields of `Settings`. A `live` engine never waits for a refit, so its surprises depend on when
    each is ready. `store` is for snapshots. Use one engine from one thread at a time.
    """

    _run: ClassVar[Any] = None  # every engine's arrays have the same types

    def __init__(
        self, settings: Settings | None = None, *, live: bool = False, store: Store | None = None, **keys: Any
    ) -> None:
        self.settings = Settings(**{**dict(settings or ()), **keys}) if keys or settings is None else settings
        self.vocabulary = Vocabulary(self.settings)
        self.store = store or Store(self.settings)
        self.discovery = (
            Discovery(self.settings, self.store, self.vocabulary, live=live) if self.settings.discovery else None
        )
        self.plugins = plugins_for(self.settings, int(self.store.limits["horizon"][0]))
        self._packer = Packer(self.vocabulary, self.settings.timezone)
        self._names_fitted = -1
        self._single = self._output(1, 0)

    @property
    def counters(self) -> dict[str, int]:
        stream = self.store.stream
        counters = {name: int(stream[name]) for name in COUNTERS}
        counters["alerts"] = int(self.store.arrays["alerting"]["alerts"][0])
        counters["successors_replaced"] = int(self.store.arrays["next_totals"]["replaced"][0])
        return (
            counters
            | (self.discovery.counters if self.discovery else {})
            | {"open_cases": int(stream.open - stream.open_studied)}
        )

    @property
    def quality(self) -> Quality:
        """Rolling scores of the latest predictions."""
        return quality_of(self.store.arrays["hits"], self.store.arrays["risk"]["given"][0])

    def adjust(self, settings: Settings) -> None:
        """Take over the limits that are set in `settings`. Raises InputError if another key that is set differs."""
        if change := settings.change_from(self.settings):
            raise InputError(change)
        self.settings = settings.over(self.settings)
        self.store.adjust(self.settings)
        if self.discovery:
            self.discovery.worker = Worker(self.settings)

    @property
    def alert_threshold(self) -> float | None:
        return self.store.arrays["alerting"]["threshold"].item() or None

    def alert_at(self, threshold: float | None) -> None:
        """From now on, flag the prediction with which a case's risk reaches this, once for each episode."""
        self.store.arrays["alerting"]["threshold"] = threshold or 0

    def process(self, batch: EventBatch) -> PredictionBatch:
        """Take the events in order. How a stream is cut into batches makes no difference to its predictions."""
        if not isinstance(batch, EventBatch):
            raise InputError(f"process takes an EventBatch, not a {type(batch).__name__}: read_log(frame).batch is one")
        packed, events = self._packer.pack_batch(batch), batch.events
        noticed = self.discovery.drifts_noticed if self.discovery else 0
        output, closed = self._take(packed, events["case"])
        drifts = self.discovery.drifts_since(noticed) if self.discovery else []
        duplicates = np.flatnonzero(output.predictions["case_number"] == 0).tolist()
        return PredictionBatch(
            prediction_frame(events, output, self.vocabulary.activity_names), closed, drifts, duplicates
        )

    def study(self, batch: EventBatch) -> None:
        """Learn from another engine's events. They give no predictions, and leave the clock and own cases alone."""
        packed = self._packer.pack_batch(batch)
        packed.events["case"] ^= STUDIED_KEY
        packed.events["roles"] |= STUDIED
        packed.events["id"] = NO_KEY
        output = self._output(len(batch), int(self.store.stream.open))
        self._advance(packed, output)
        self.store.case_names[output.predictions["slot"]] = ""  # their ids are not this engine's to keep

    def process_one(self, event: Event | Mapping[str, Any]) -> Prediction | None:
        """Take one event, or its wire form as a mapping. Returns None for a duplicate."""
        if not isinstance(event, Event):
            event = event_from(event)
        packed = self._packer.pack_event(event)
        if len(self._single.closings) <= self.store.sizes.slots:
            self._single = self._output(1, 2 * self.store.sizes.slots)
        output = self._single
        output.closed[0] = 0
        self._advance(packed, output)
        time = event.time if event.time.tzinfo else event.time.replace(tzinfo=self._packer.zone)
        prediction = one_prediction(event.case, event.activity, time, output, self.vocabulary)
        if not prediction.case_number:
            return None
        if prediction.position == 1:
            self.store.case_names[output.predictions.item(0)[2]] = event.case
        return prediction

    def warm_up(self) -> None:
        """Compile or load every kernel, and start the background process, so that no event has to wait for that."""
        if self.discovery:
            self.discovery.warm_up()
        scratch = Engine()
        scratch.process(EventBatch(pl.DataFrame([("a", "a", 0, None, None, False)], EVENT_SCHEMA, orient="row")))
        scratch.process_one(Event("a", "a", EPOCH))
        scratch.case("a")

    def close(self) -> None:
        """Stop the background process. That also happens when the engine is collected, and at exit."""
        if self.discovery:
            self.discovery.worker.stop()

    def advance_clock(self, time: datetime) -> pl.DataFrame:
        """Say that it is now `time`, so that quiet cases close while no events come. Returns those that did."""
        stream = self.store.stream
        stream.clock = max(stream.clock, microseconds(time, self._packer.zone))
        return self._take(NO_EVENTS, pl.Series(dtype=pl.String))[1]

    def meet(self, start: datetime) -> bool:
        """Prepare a trained engine for a stream that begins at `start`, and say whether it had to start over.

        If that is over a day before its clock, it is another stream, all of whose events would be late, so that no case
        could time out. The engine then keeps what it has learnt, and drops its open cases, ids, counters and clock.
        """
        store = self.store
        if not store.stream.events or microseconds(start, self._packer.zone) >= store.stream.clock - _DAY:
            return False
        store.limits["max_open_cases"] = 0
        self._take(NO_EVENTS, pl.Series(dtype=pl.String))
        store.limits["max_open_cases"] = self.settings.max_open_cases
        if self.discovery:
            self.discovery.rewind(int(store.stream.events))
        store.rewind()
        return True

    def case(self, case: str) -> OpenCase | None:
        """An open case with its latest prediction, or None if no such case is open."""
        slot, arrays = self._slot(case), self.store.arrays
        return (
            open_case(case, arrays["prefixes"][slot], arrays["pending"][slot]["latest"], self.vocabulary)
            if slot >= 0
            else None
        )

    def features(self, case: str) -> dict[str, float]:
        """The encoding of an open case's prefix, by name. Raises KeyError if the case is not open."""
        if (slot := self._slot(case)) < 0:
            raise KeyError("no such case is open")
        return named_features(self.store, self.vocabulary, slot)

    def _slot(self, case: str) -> int:
        return place_of(self.store.state.cases.slots, key_of(case.encode(errors="surrogatepass")))

    def _take(self, packed: Packed, ids: pl.Series) -> tuple[Output, pl.DataFrame]:
        """The kernels' output, and the cases that closed."""
        open_cases, numbered = self.store.arrays["stream"][["open", "numbered"]].item(0)
        output = self._output(len(ids), open_cases)
        self._advance(packed, output)
        return output, self._name_cases(ids, output, numbered)

    def _advance(self, packed: Packed, output: Output) -> None:
        if self.discovery:
            self.discovery.poll()
        if not self.plugins:
            return self._run_kernels(packed, output)
        if not len(packed.events):
            self._run_kernels(packed, output)
            self._close_in_plugins(output.closings[: output.closed[0]])
        for row, event in enumerate(packed.events):
            one = slice(row, row + 1)
            part = Output._make([*(column[one] for column in output[:3]), output.closings, output.closed])
            closed_before = int(output.closed[0])
            self._run_kernels(Packed(packed.events[one], packed.values), part)
            number, slot = part.predictions[["case_number", "slot"]].item(0)
            if number:
                closings = output.closings[closed_before : output.closed[0]]
                self._close_in_plugins(closings[closings["case_number"] != number])
                features = named_features(self.store, self.vocabulary, slot)
                seen = Observation(number, int(event["activity"]), int(event["roles"]), int(event["time"]), features)
                for plugin in self.plugins.values():
                    plugin.observe(seen, part)
                keep_for_scoring(self.store, part, slot)
                self._close_in_plugins(closings[closings["case_number"] == number])

    def _close_in_plugins(self, closings: Array) -> None:
        for plugin in self.plugins.values():
            for closing in closings[["case_number", "reason", "closed_at"]].tolist():
                plugin.close(*closing)

    def _run_kernels(self, packed: Packed, output: Output) -> None:
        store = self.store
        if self._names_fitted != len(self.vocabulary.history):
            store.fit(self.vocabulary)
            self._names_fitted = len(self.vocabulary.history)
            Engine._run = Engine._run or compiled_for(step.run, store.state, packed, output, 0)
        row = 0
        while (row := Engine._run(store.state, packed, output, row)) < len(packed.events):
            if not (self.discovery and self.discovery.review()):
                store.make_room()

    def _output(self, events: int, open_cases: int) -> Output:
        top = (events, self.settings.top_k)
        closings = np.empty(open_cases + events, step.CLOSING)
        predictions = np.zeros(events, step.PREDICTION)
        return Output(predictions, np.zeros(top, np.int32), np.zeros(top, np.float32), closings, np.zeros(1, np.int64))

    def _name_cases(self, ids: pl.Series, output: Output, numbered: int) -> pl.DataFrame:
        """Kernels know a case only by a key. Name the cases that closed, and keep the ids of new ones that did not."""
        store, closings = self.store, output.closings[: output.closed[0]]
        first_rows = np.flatnonzero(output.predictions["position"] == 1)  # of cases numbered + 1, + 2 and so on
        new_ids, is_old = ids.gather(first_rows), closings["case_number"] <= numbered
        old_ids = pl.Series(store.case_names[closings["slot"][is_old]].tolist(), dtype=pl.String)
        places = np.where(is_old, len(new_ids) + np.cumsum(is_old) - 1, closings["case_number"] - numbered - 1)
        closed = closed_frame(closings, pl.concat([new_ids, old_ids]).gather(places))

        still_open = np.ones(len(first_rows), bool)
        still_open[places[~is_old]] = False
        store.case_names[output.predictions["slot"][first_rows[still_open]]] = new_ids.filter(still_open).to_list()
        return closed.filter(~closings["studied"]) if closings["studied"].any() else closed

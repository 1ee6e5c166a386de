"""A synthetic hospital ward, for the demo and for tests. No real patient is in it, and it is no clinical model."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from math import exp
from random import Random

import polars as pl

from ..engine.events import EVENT_SCHEMA, EventBatch

ADMISSION, OUTCOME, DISCHARGE = "Admission", "ICU admission", "Discharge"

_OPENING = datetime(2025, 1, 1, tzinfo=UTC)
_ARRIVALS_AN_HOUR = 0.5
_ICU_SEVERITY, _FIT_SEVERITY = 2.6, -1.0
_TEAM_SIZE = 4
# The value at severity 0, its change for a unit of severity, and noise large enough that no one reading tells.
_VITALS = {
    "heart_rate": (84, 7, 10),
    "respiratory_rate": (18, 2.2, 2.8),
    "spo2": (95, -1.6, 1.8),
    "systolic_bp": (124, -6, 14),
    "temperature": (37.4, 0.3, 0.5),
}
_LABS = {"crp": (45, 0.4, 0.6), "lactate": (1.4, 0.25, 0.3)}  # likewise, but the last two on a log scale

_Step = tuple[float, str, str, dict[str, float | str]]  # hours since the last step, activity, team, attributes


def synthetic_ward(cases: int = 2000, seed: int = 0) -> EventBatch:
    """Patients whose hidden severity wanders until they go home or, about one in ten, to intensive care."""
    random = Random(seed)
    events, attributes, arrival = [], [], 0.0
    for number in range(1, cases + 1):
        hours = arrival = arrival + random.expovariate(_ARRIVALS_AN_HOUR)
        for wait, activity, team, values in _stay(random):
            hours += wait * random.lognormvariate(0, 0.3)
            time = _OPENING + timedelta(seconds=round(hours * 3600))
            resource = f"{team} {random.randint(1, _TEAM_SIZE)}"
            events.append((f"synthetic-{number:05}", activity, time, resource, None, False))
            attributes.append(values)
    frame = pl.DataFrame(events, EVENT_SCHEMA, orient="row")
    schema = pl.Schema({"arrived_by": pl.String} | dict.fromkeys(["age", *_VITALS, *_LABS], pl.Float64))
    order = frame.select(pl.arg_sort_by("time", maintain_order=True)).to_series()
    return EventBatch(frame[order], pl.DataFrame(attributes, schema)[order])


def _stay(random: Random) -> Iterator[_Step]:
    age = min(max(round(random.gauss(64, 16)), 18), 99)
    severity = random.gauss(0.4 + (age - 64) / 50, 0.7)
    course = random.gauss(-0.13 + (age - 64) / 400, 0.2)
    ambulance = random.gauss(severity, 1) > 0.8
    yield 0, "Arrival", "Desk", {"age": age, "arrived_by": "ambulance" if ambulance else "walk-in"}
    yield 0.1 if ambulance else 0.5, "Triage", "Nurse", _vitals(random, severity)
    yield 1, "Lab results", "Lab", _labs(random, severity)
    if random.gauss(severity, 1) > 0.7:
        yield 0.7, "Chest X-ray", "Radiology", {}
    yield 2, ADMISSION, "Doctor", {}

    rounds, treated = 0, False
    while _FIT_SEVERITY < severity < _ICU_SEVERITY:
        rounds += 1
        worried = random.gauss(severity, 0.6) > 1.4
        # A sudden turn now and then keeps some outcomes out of any model's reach.
        severity += random.gauss(course, 0.3) + 1.5 * (random.random() < 0.015)
        yield 3 if worried else 8, "Vitals", "Nurse", _vitals(random, severity)
        if rounds % 3 == 0 or (worried and random.random() < 0.3):
            yield 1.5, "Lab results", "Lab", _labs(random, severity)
        if worried and random.random() < 0.6:
            yield 0.5, "Doctor review", "Doctor", {}
            if not treated:
                treated, course = True, course - random.uniform(0, 0.25)
                yield 0.4, "Oxygen" if random.random() < 0.4 else "Antibiotics", "Nurse", {}
        course -= 0.008  # so that every stay ends

    if severity >= _ICU_SEVERITY:
        yield 1, OUTCOME, "ICU", {}
        yield 72, "Return to ward", "ICU", {}
        yield 8, "Vitals", "Nurse", _vitals(random, 0)
    yield 5, DISCHARGE, "Doctor", {}


def _vitals(random: Random, severity: float) -> dict[str, float | str]:
    readings = {name: random.gauss(usual + slope * severity, noise) for name, (usual, slope, noise) in _VITALS.items()}
    readings["spo2"] = min(readings["spo2"], 100)
    return {name: round(value, 1) for name, value in readings.items() if random.random() < 0.95}


def _labs(random: Random, severity: float) -> dict[str, float | str]:
    return {
        name: round(usual * exp(random.gauss(slope * severity, noise)), 1)
        for name, (usual, slope, noise) in _LABS.items()
    }

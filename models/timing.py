"""Median waits: until the next event, and until the case's last.

Each is an additive median regression on log(1 + seconds) over hashed contexts of the prefix. A median survives the
logarithm, so the forecast is a median in seconds too.
"""

import math

import numpy as np

from .compiled import Array, Record, kernel, record, uniform

NEXT, REMAINING = 0, 1
CONTEXTS = 8
CELLS = 1 << 16
KEPT_PREFIXES = 4
"""A case teaches its remaining time from a uniform sample of this many prefixes."""

# Tuned once, on all eight benchmark logs together.
_STEP = 0.6
_SETTLING = 200.0  # labels after which a weight's steps shrink faster, so that a burst of alike labels cannot drag it
_MEMORY = 1e5  # labels after which they stop shrinking

TIMING = record(
    weight=("f4", (CELLS, 2, 2)),  # cell, target, then the weight and its number of labels
    labels=("i8", 2),
    level=("f8", 2),  # where all forecasts start from: the first label
    longest=("f8", 2),
)

PENDING = record(
    cells=("u2", (KEPT_PREFIXES, CONTEXTS)),
    elapsed=("f8", KEPT_PREFIXES),
)


@kernel
def predict(model: Record, target: int, cells: Array) -> float:
    """Seconds, or NaN before the first label. `cells` is uint16 (CONTEXTS)."""
    if model.labels[target] == 0:
        return math.nan
    return math.exp(np.float32(min(max(_score(model, target, cells), 0.0), model.longest[target]))) - 1


@kernel
def learn(model: Record, target: int, cells: Array, seconds: float, weight: float) -> None:
    """One step on the absolute error, cut short where it would overshoot."""
    truth = math.log(np.float32(1 + seconds))
    if model.labels[target] == 0:
        model.level[target] = truth
    model.labels[target] += 1
    model.longest[target] = max(model.longest[target], truth)
    error, reach = truth - _score(model, target, cells), np.float32(0)
    for index in range(CONTEXTS):
        reach += _rate(model.weight[cells[index], target, 1])
    step = np.float32(math.copysign(min(weight, abs(error) / reach), error))
    for index in range(CONTEXTS):
        labels = model.weight[cells[index], target, 1]
        model.weight[cells[index], target, 0] += step * _rate(labels)
        model.weight[cells[index], target, 1] = min(labels + np.float32(1), np.float32(_MEMORY))


@kernel
def remember(pending: Record, cells: Array, position: int, elapsed: float, seed: int) -> None:
    """Offer a case's prefix number `position` to its sample."""
    place = position - 1 if position <= KEPT_PREFIXES else int(uniform(seed, position) * position)
    if place < KEPT_PREFIXES:
        pending.elapsed[place] = elapsed
        for index in range(CONTEXTS):
            pending.cells[place, index] = cells[index]


@kernel
def settle(model: Record, pending: Record, events: int, duration: float) -> None:
    """Learn from a case that ended after `events` events and `duration` seconds."""
    kept = min(events, KEPT_PREFIXES)
    for place in range(kept):
        learn(model, REMAINING, pending.cells[place], duration - pending.elapsed[place], min(events / kept, 8.0))


@kernel
def _score(model: Record, target: int, cells: Array) -> float:
    score = np.float32(0)
    for index in range(CONTEXTS):
        score += model.weight[cells[index], target, 0]
    return model.level[target] + score


@kernel
def _rate(labels: float) -> np.float32:
    return np.float32(_STEP) / math.sqrt(np.float32(1) + labels + labels * labels * np.float32(1 / _SETTLING))

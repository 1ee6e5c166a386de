"""Median waits: until the next event, and until the case's last.

Each starts from the running median after the latest activity, and adds a median regression over hashed contexts of the
prefix. Both work on log(1 + seconds). A median survives the logarithm, so the forecast is a median in seconds too.
"""

import math
from typing import NamedTuple

import numpy as np

from . import medians
from .compiled import Record, Records, Single, kernel, record, routine, uniform

NEXT, REMAINING = 0, 1
CONTEXTS = 6
CELLS = 1 << 16
KEPT_PREFIXES = 3
"""A case teaches its remaining time from a uniform sample of this many prefixes."""

# Tuned once, on all eight benchmark logs together.
_STEP_NEXT, _STEP_REMAINING = 0.1, 0.04
_SETTLING = 200.0  # labels after which a weight's steps shrink faster, so that a burst of alike labels cannot drag it
_MEMORY = 1e4  # labels after which they stop shrinking
_HEAVIEST_PREFIX = 8.0

WEIGHTS = record(cells=("f4", (CELLS, 2, 2)), longest=("f8", 2))  # by cell and target: a weight, and its labels
PREFIX = record(activity="u2", cells=("u2", CONTEXTS))
PENDING = record(latest=PREFIX, kept=(PREFIX, KEPT_PREFIXES), elapsed=("f8", KEPT_PREFIXES))


class Timing(NamedTuple):
    weights: Records  # WEIGHTS (1)
    medians: Records  # MEDIAN (activities, 2): by target. Activity 0 stands in for one that has no label yet


@kernel
def predict(model: Timing, target: int, prefix: Record) -> float:
    """Seconds, or NaN before the first label."""
    if model.medians[0, target].total == 0:
        return math.nan
    log_seconds = min(max(_score(model, target, prefix), 0.0), model.weights[0].longest[target])
    return math.exp(np.float32(log_seconds)) - 1


@routine
def learn(model: Timing, target: int, prefix: Record, seconds: float, weight: float) -> None:
    """One step on the absolute error, cut short where it would overshoot."""
    weights, truth = model.weights[0], math.log(np.float32(1 + seconds))
    weights.longest[target] = max(weights.longest[target], truth)
    medians.observe(model.medians[prefix.activity, target], truth, weight)
    if model.medians[0, target].total < _MEMORY:
        medians.observe(model.medians[0, target], truth, weight)
    error = truth - _score(model, target, prefix)
    size = weight * (_STEP_NEXT if target == NEXT else _STEP_REMAINING)
    step = np.float32(math.copysign(min(size, abs(error) / 4), error))
    for cell in prefix.cells:
        labels = weights.cells[cell, target, 1]
        slowing = math.sqrt(np.float32(1) + labels + labels * labels * np.float32(1 / _SETTLING))
        weights.cells[cell, target, 0] += step / slowing
        weights.cells[cell, target, 1] = min(labels + np.float32(1), np.float32(_MEMORY))


@kernel
def remember(pending: Record, position: int, elapsed: float, seed: int) -> None:
    """Offer a case's latest prefix, number `position`, to its sample."""
    place = position - 1 if position <= KEPT_PREFIXES else int(uniform(seed, position) * position)
    if place < KEPT_PREFIXES:
        pending.kept[place], pending.elapsed[place] = pending.latest, elapsed


@kernel
def settle(model: Timing, pending: Record, events: int, duration: float) -> None:
    """Learn from a case that ended after `events` events and `duration` seconds."""
    kept = min(events, KEPT_PREFIXES)
    for place in range(kept):
        remaining = max(duration - pending.elapsed[place], 0.0)
        learn(model, REMAINING, pending.kept[place], remaining, min(events / kept, _HEAVIEST_PREFIX))


@kernel
def _score(model: Timing, target: int, prefix: Record) -> Single:
    median = model.medians[prefix.activity if model.medians[prefix.activity, target].total else 0, target]
    score = np.float32(medians.value(median))
    for cell in prefix.cells:
        score += model.weights[0].cells[cell, target, 0]
    return score

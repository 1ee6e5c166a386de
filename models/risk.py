"""The risk of the outcome, learnt from labels that arrive when a case settles.

A prefix is a row of cells, one a feature: a bin of a number, or a category. The model has three layers.

1. A cell's evidence is the log odds ratio of the outcome among its past prefixes, shrunk towards 0 and smoothed over
   neighbouring bins. That fits a curve of any shape to each number from few positives.
2. A Bayesian logistic regression weighs the features' evidence, which discounts those that repeat each other. It sees
   a case before the evidence does, so it also learns how far the evidence can be trusted.
3. Platt scaling, learnt from the scores as they were given, calibrates the sum.

A case keeps a few of its prefixes until it settles. Each stands for a number of the others, so the sample is unbiased.
"""

import math
from typing import NamedTuple

import numpy as np

from . import delays
from .compiled import Array, Record, kernel, record, routine, uniform

FEATURES = 2048
BINS = 16
CATEGORY_CELLS = 1 << 15
FIRST_CATEGORY = FEATURES * BINS
CELLS = FIRST_CATEGORY + CATEGORY_CELLS
ABSENT = 0
KEPT_PREFIXES = 3

# Tuned once, on seven outcomes of five logs and on the synthetic ward.
_PRIOR_SCORE, _SCORE_VARIANCE = -2.0, 2.0  # an outcome worth a warning is usually rare
_PRIOR_WEIGHT, _WEIGHT_VARIANCE = 0.25, 0.1
_SHRINKAGE = 10.0  # cases' worth of the base rate in each cell
_NEIGHBOUR = 0.5
_SLOPE_VARIANCE, _SHIFT_VARIANCE = 0.05, 0.05
_HEAVIEST_CASE = 3.0  # in cases of usual length: one long stay must not outvote many short ones
_DRIFT = 1e-5  # part of a prior variance that returns with each case
_REFRESH_GROWTH, _REFRESH_LATEST = 1 / 16, 2048
_MEMORY = 50_000.0  # cases

RISK = record(
    evidence=("f4", CELLS),
    seen=("f4", (CELLS, 2)),  # weight of the negative and the positive prefixes
    weight=("f4", FEATURES),  # this and the other parameters are kept as differences from their priors
    explained=("f4", FEATURES),  # part of the weight's variance
    bias="f8",
    bias_explained="f8",
    slope="f8",
    slope_explained="f8",
    shift="f8",
    shift_explained="f8",
    totals=("f8", 2),
    base="f8",  # log odds over all prefixes
    correction="f8",  # for labels that are yet to come
    cases="i8",
    prefixes="i8",
    next_refresh="i8",
    categories="i8",
    category_cells=("u2", CATEGORY_CELLS),  # those in use
    delays=delays.delays_type(2),
)

PENDING = record(
    prefixes="i8",
    stands_for=("i4", KEPT_PREFIXES),  # 0 in a free place
    score=("f4", KEPT_PREFIXES),
    time=("i8", KEPT_PREFIXES),
    ticket=("i8", KEPT_PREFIXES),
)

SCRATCH = record(evidence=("f4", FEATURES))


class Sample(NamedTuple):
    """The prefixes that one case keeps."""

    pending: Record  # PENDING
    cells: Array  # uint16 (KEPT_PREFIXES, features)


@kernel
def number_cell(feature: int, level: int) -> int:
    """The cell of a feature's bin. Bins from BINS - 2 upwards share one."""
    return feature * BINS + 1 + min(level, BINS - 2)


@kernel
def category_cell(token: int) -> int:
    return FIRST_CATEGORY + (token & (CATEGORY_CELLS - 1))


@kernel
def score(model: Record, cells: Array) -> float:
    """Log odds before calibration."""
    result = np.float32(0)
    for feature in range(len(cells)):
        result += (model.weight[feature] + np.float32(_PRIOR_WEIGHT)) * model.evidence[cells[feature]]
    return _PRIOR_SCORE + model.bias + result


@kernel
def probability(model: Record, raw_score: float) -> float:
    return _logistic(_calibrated(model, raw_score) + model.correction)


@kernel
def remember(model: Record, sample: Sample, cells: Array, raw_score: float, time: int, seed: int) -> None:
    """Keep a prefix. If no place is free, the two lightest merge into one of them, chosen by weight."""
    pending = sample.pending
    stands_for = pending.stands_for
    pending.prefixes += 1
    place, other = (0, 1) if stands_for[0] <= stands_for[1] else (1, 0)
    for candidate in range(2, KEPT_PREFIXES):
        if stands_for[candidate] < stands_for[place]:
            place, other = candidate, place
        elif stands_for[candidate] < stands_for[other]:
            other = candidate
    merged = stands_for[place] + stands_for[other]
    if stands_for[place] and uniform(seed, pending.prefixes) * merged < stands_for[place]:
        place, other = other, place
    stands_for[other], stands_for[place] = merged, 1
    pending.score[place], pending.time[place], pending.ticket[place] = raw_score, time, delays.issue(model.delays)
    for feature in range(len(cells)):
        sample.cells[place, feature] = cells[feature]


@kernel
def settle(model: Record, sample: Sample, until: int, outcome: bool, scratch: Record) -> None:
    """Learn the label of the kept prefixes from before the time `until`, and let them go."""
    pending = sample.pending
    for place in range(KEPT_PREFIXES):
        if pending.stands_for[place] and pending.time[place] < until:
            usual_length = (model.prefixes + pending.prefixes) / (model.cases + 1)
            weight = pending.stands_for[place] / max(usual_length, pending.prefixes / _HEAVIEST_CASE)
            _calibrate(model, pending.score[place], outcome, weight)
            _weigh(model, sample.cells[place], outcome, weight, scratch.evidence)
            _tally(model, sample.cells[place], outcome, weight)
            delays.arrive(model.delays, pending.ticket[place], int(outcome), pending.stands_for[place])
            pending.stands_for[place] = 0


@kernel
def release(model: Record, sample: Sample) -> None:
    """The case is no longer at risk. Prefixes that are still kept are censored."""
    pending = sample.pending
    for place in range(KEPT_PREFIXES):
        model.delays.waiting -= pending.stands_for[place]
        pending.stands_for[place] = 0
    model.cases += pending.prefixes > 0
    model.prefixes += pending.prefixes
    pending.prefixes = 0
    if model.cases >= model.next_refresh:
        model.next_refresh = model.cases + 1 + min(int(model.cases * _REFRESH_GROWTH), _REFRESH_LATEST)
        _refresh(model, sample.cells.shape[1])


@kernel
def _logistic(log_odds: float) -> float:
    return 1 / (1 + math.exp(np.float32(-min(max(log_odds, -14.0), 14.0))))


@kernel
def _calibrated(model: Record, raw_score: float) -> float:
    return raw_score + model.slope * (raw_score - model.base) + model.shift


@kernel
def _kalman_gains(log_odds: float, doubt: float, outcome: bool, weight: float) -> tuple[float, float]:
    """What a label does to a parameter with variance v and input x: it moves by `step * v * x`, and its variance
    falls by `information * (v * x) ** 2`. `doubt` is the variance of the log odds."""
    chance = _logistic(log_odds)
    curvature = weight * chance * (1 - chance)
    damping = 1 / (1 + curvature * doubt)
    return weight * (outcome - chance) * damping, curvature * damping


@kernel
def _calibrate(model: Record, raw_score: float, outcome: bool, weight: float) -> None:
    lift = raw_score - model.base
    slope, shift = _SLOPE_VARIANCE * (1 - model.slope_explained), _SHIFT_VARIANCE * (1 - model.shift_explained)
    step, information = _kalman_gains(_calibrated(model, raw_score), slope * lift * lift + shift, outcome, weight)
    model.slope = max(model.slope + step * slope * lift, -0.8)  # a slope near 0 would erase the ranking
    model.shift += step * shift
    model.slope_explained += information * (slope * lift) ** 2 / _SLOPE_VARIANCE - _DRIFT * model.slope_explained
    model.shift_explained += information * shift**2 / _SHIFT_VARIANCE - _DRIFT * model.shift_explained


@kernel
def _weigh(model: Record, cells: Array, outcome: bool, weight: float, inputs: Array) -> None:
    one = np.float32(1)
    doubt = np.float32(0)
    for feature in range(len(cells)):
        evidence = model.evidence[cells[feature]]
        inputs[feature] = (one - model.explained[feature]) * evidence
        doubt += inputs[feature] * evidence
    bias = _SCORE_VARIANCE * (1 - model.bias_explained)
    step, information = _kalman_gains(score(model, cells), bias + _WEIGHT_VARIANCE * doubt, outcome, weight)
    model.bias += step * bias
    model.bias_explained += information * bias**2 / _SCORE_VARIANCE - _DRIFT / 100 * model.bias_explained
    move, gain, kept = np.float32(step * _WEIGHT_VARIANCE), np.float32(information * _WEIGHT_VARIANCE), one - _DRIFT
    for feature in range(len(cells)):
        model.weight[feature] += move * inputs[feature]
        model.explained[feature] = np.float32(kept) * model.explained[feature] + gain * inputs[feature] ** 2


@kernel
def _tally(model: Record, cells: Array, outcome: bool, weight: float) -> None:
    label = int(outcome)
    model.totals[label] += weight
    for cell in cells:
        if (
            cell >= FIRST_CATEGORY
            and model.seen[cell, 0] + model.seen[cell, 1] == 0
            and model.categories < CATEGORY_CELLS
        ):
            model.category_cells[model.categories] = cell
            model.categories += 1
        model.seen[cell, label] += np.float32(weight)


@routine
def _refresh(model: Record, features: int) -> None:
    """Turn the tallies into evidence."""
    odds = (model.totals[1] + 0.2) / (model.totals[0] + 0.8)
    model.base = math.log(odds)
    fade = min(1.0, _MEMORY / (model.totals[0] + model.totals[1] + 1))
    for feature in range(features):
        first, last = number_cell(feature, 0), number_cell(feature, BINS)
        for cell in range(first, last + 1):
            negative, positive = 0.0, 0.0
            for other in range(max(first, cell - 3), min(last, cell + 3) + 1):
                nearness = _NEARNESS[abs(other - cell)]
                negative += nearness * model.seen[other, 0]
                positive += nearness * model.seen[other, 1]
            model.evidence[cell] = _evidence(negative, positive, odds)
        for cell in range(first, last + 1):
            _fade(model, cell, fade)
    for cell in model.category_cells[: model.categories]:
        model.evidence[cell] = _evidence(model.seen[cell, 0], model.seen[cell, 1], odds)
        _fade(model, cell, fade)
    model.totals[0] *= fade
    model.totals[1] *= fade
    delays.review(model.delays, 2)
    model.correction = _CORRECT * math.log(model.delays.factor[1] / model.delays.factor[0])


_CORRECT = 1.0
_NEARNESS = _NEIGHBOUR ** np.arange(4)


@kernel
def _evidence(negative: float, positive: float, odds: float) -> float:
    if negative + positive == 0:
        return 0.0
    prior = _SHRINKAGE / (1 + odds)
    return math.log(np.float32((positive / odds + prior) / (negative + prior)))


@kernel
def _fade(model: Record, cell: int, fade: float) -> None:
    if model.seen[cell, 0] + model.seen[cell, 1] > 1e-6:  # never down to 0, which marks a cell as not in use
        model.seen[cell, 0] *= fade
        model.seen[cell, 1] *= fade

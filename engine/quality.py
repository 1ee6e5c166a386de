"""How well the latest predictions did, scored as their labels came in."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..models.compiled import Array, Record, kernel, record
from ..models.risk import GIVEN_BINS
from ..models.tracking import MOST_BITS

_MEMORY = 2000.0  # predictions, roughly

HITS = record(hits="f8", scored="f8", surprises="f8", bits="f8", impossible="f8")
"""Sums that fade."""


class Quality(NamedTuple):
    """Each is None until there are labels for it."""

    accuracy: float | None
    auc: float | None
    brier: float | None
    calibration_error: float | None  # the mean distance between the risk given and the rate observed
    surprise_bits: float | None
    impossible_share: float | None


@kernel
def score_next_activity(hits: Record, right: bool) -> None:
    hits.hits += right - hits.hits / _MEMORY
    hits.scored += 1 - hits.scored / _MEMORY


@kernel
def note_surprise(hits: Record, bits: float) -> None:
    if not math.isnan(bits):
        hits.surprises += 1 - hits.surprises / _MEMORY
        hits.bits += bits - hits.bits / _MEMORY
        hits.impossible += (bits >= MOST_BITS) - hits.impossible / _MEMORY


def quality_of(hits: Array, given: Array) -> Quality:
    """`given` is the risk model's histogram: for each bin of risk the negatives, the positives and the risks' sum."""
    right, scored, surprises, bits, impossible = hits.item(0)
    conformance = (bits / surprises, impossible / surprises) if surprises else (None, None)
    negatives, positives, risks = np.array(given, np.float64).T
    weights, accuracy = negatives + positives, right / scored if scored else None
    if not weights.any():
        return Quality(accuracy, None, None, None, *conformance)
    pairs: Any = negatives.sum() * positives.sum()
    auc = float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else None
    risk = risks / np.maximum(weights, 1e-12)
    brier = (positives @ (1 - risk) ** 2 + negatives @ risk**2) / weights.sum()
    surplus = (risks - positives).reshape(GIVEN_BINS // 8, -1).sum(axis=1)  # wider bins, or chance would dominate
    return Quality(accuracy, auc, float(brier), float(np.abs(surplus).sum() / weights.sum()), *conformance)

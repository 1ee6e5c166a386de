"""What the built-in predictors see of a prefix: hashed conjunctions of its features."""

import math

import numpy as np

from ..models import risk, timing
from ..models.compiled import Array, Record, kernel, mix
from ..models.next_activity import CONTEXT_PRIOR

# Each context is crossed with the latest activity. The priors were tuned once, on all eight benchmark logs together.
_LITTLE_DRIFT = 1e-5
_CONTEXTS = {
    "activity": (0.01, 0.003),
    "visited": (0.16, _LITTLE_DRIFT),
    "visited, tied": (0.08, _LITTLE_DRIFT),
    "last 3": (0.08, _LITTLE_DRIFT),
    "last 5": (0.04, _LITTLE_DRIFT),
    "tied": (0.4, _LITTLE_DRIFT),
    "repeats": (0.16, _LITTLE_DRIFT),
    "resource": (0.4, _LITTLE_DRIFT),
    "resource, last 2": (0.15, _LITTLE_DRIFT),
    "resource, gap": (0.08, _LITTLE_DRIFT),
    "resource's last step": (0.04, _LITTLE_DRIFT),
    "resource's gap": (0.05, _LITTLE_DRIFT),
    "same resource, last 2": (0.08, _LITTLE_DRIFT),
    "gap, last 2": (0.08, _LITTLE_DRIFT),
    "elapsed": (0.08, _LITTLE_DRIFT),
    "hour": (0.08, _LITTLE_DRIFT),
    "elapsed, time of day": (0.06, _LITTLE_DRIFT),
    "changed attributes": (0.04, _LITTLE_DRIFT),
    "all attributes": (0.08, _LITTLE_DRIFT),
}
CONTEXTS = len(_CONTEXTS)
PRIORS = np.array(list(_CONTEXTS.values()), CONTEXT_PRIOR)


def _places(*names: str) -> tuple[int, ...]:
    return tuple(list(_CONTEXTS).index(name) for name in names)


_FOR_TIMING = _places("visited, tied", "resource", "gap, last 2", "elapsed", "all attributes")
_FOR_RISK = _places("activity", "visited", "resource", "gap, last 2", "elapsed")


@kernel
def cross(prefix: Record) -> None:
    """Fill `prefix.contexts`, in the order of `_CONTEXTS`."""
    history = prefix.history
    last_3 = history[1] + (history[2] << 12)
    gap, elapsed = _octave(prefix.gap) // 3, _octave((prefix.time - prefix.started) * 1e-6)
    hour = prefix.local_quarter // 4 % 24
    features = (
        np.int64(0),
        np.int64(prefix.visited),
        mix(prefix.visited, prefix.tied),
        last_3,
        last_3 + (history[3] << 24) + (history[4] << 36),
        np.int64(prefix.tied),
        min(np.int64(prefix.repeats), 5),
        prefix.resource,
        prefix.resource ^ history[1],
        prefix.resource ^ gap,
        2 * prefix.resource_activity + prefix.resource_stayed,
        2 * _octave(prefix.resource_gap + 1) + prefix.resource_stayed,
        2 * history[1] + prefix.same_resource,
        64 * history[1] + gap,
        elapsed,
        hour,
        8 * elapsed + hour // 3,
        np.int64(prefix.changed),
        np.int64(prefix.described),
    )
    for index in range(CONTEXTS):
        prefix.contexts[index] = mix(history[0] * CONTEXTS + index, features[index])


@kernel
def timing_view(prefix: Record, view: Record) -> None:
    """Fill a `timing.PREFIX`."""
    view.activity = prefix.history[0]
    view.cells[0] = mix(prefix.history[0], prefix.local_quarter // 16 % (7 * 6)) % timing.CELLS
    for index in range(len(_FOR_TIMING)):
        view.cells[1 + index] = prefix.contexts[_FOR_TIMING[index]] % timing.CELLS


@kernel
def risk_cells(prefix: Record, cells: Array) -> None:
    """Fill the first `vocabulary.PREFIX_FEATURES` cells. The encoder keeps those of counts and attributes."""
    cells[0] = risk.number_cell(0, _duration_level((prefix.time - prefix.started) * 1e-6))
    cells[1] = risk.number_cell(1, _duration_level(prefix.gap))
    cells[2] = risk.number_cell(2, int(2 * math.log2(np.float32(prefix.position))))
    if prefix.has_anchor:
        cells[3] = risk.number_cell(3, _duration_level(max(prefix.time - prefix.anchored, 0) * 1e-6))
    for index in range(len(_FOR_RISK)):
        cells[4 + index] = risk.category_cell(prefix.contexts[_FOR_RISK[index]])


@kernel
def _octave(seconds: float) -> int:
    """floor(log2(1 + seconds)), read off the float's exponent."""
    return int(np.float32(1 + seconds).view(np.int32) >> 23) - 127


@kernel
def _duration_level(seconds: float) -> int:
    """Levels that are 2.5 times apart, from half a minute to three months."""
    return int(math.log2(np.float32(1 + seconds / 20)) * 0.75)

"""The earth mover's distance between two distributions over the same traces.

An optimal plan uses fewer than 2n of the n² routes. So the network simplex runs on a few of them, its dual potentials
show which others would pay, and those are added until none would (column generation). The result is exact.
"""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from ..compiled import Array
from .language import TooLargeError, Trace

MAX_VARIANTS = 8_000
"""The costs take 8 bytes for each pair of variants."""
MAX_EVENTS = 1_000_000
"""In all the variants together. The time for the edit distances grows with its square."""

_ACCURACY = 1e-10
_PROMISING = 0.02  # a route that is this close to paying is kept for the next target
_BLOCK = 32  # rows of the costs at a time, to stay in the cache


class Transport:
    """Moving a unit of mass between two traces costs their Levenshtein distance over the longer one's length.

    Solving again for a similar target is much quicker than the first time.
    """

    def __init__(self, traces: Sequence[Trace]) -> None:
        for what, size, limit in (
            ("variants", len(traces), MAX_VARIANTS),
            ("events in distinct variants", sum(map(len, traces)), MAX_EVENTS),
        ):
            if size > limit:
                raise TooLargeError(
                    f"rEMD compares every pair of variants, so it takes at most {limit:,} {what}, and the log has "
                    f"{size:,}. Use a sample of its cases, or another measure."
                )
        codes: dict[str, int] = {}
        words = ["".join(chr(codes.setdefault(activity, len(codes))) for activity in trace) for trace in traces]
        self._costs: Array = cdist(words, words, scorer=Levenshtein.normalized_distance, dtype=np.float64)
        self._routes = np.arange(len(words)) * (len(words) + 1)  # flat indices into the costs

    def solve(self, source: Array, target: Array) -> tuple[float, Array]:
        """The least cost, and its slope in each mass of `target` (the dual potentials, known up to a constant)."""
        from scipy.sparse import coo_array

        # The costs break the triangle inequality, so the mass that both sides share cannot be cancelled beforehand.
        # A trace without any mass would get no potential.
        target = np.maximum(target, sys.float_info.min)
        routes = np.union1d(self._routes, _staircase(source, target))
        while True:
            rows, columns = np.divmod(routes, len(source))
            costs = self._costs[rows, columns]
            offered = coo_array((costs, (rows, columns)), shape=self._costs.shape)
            _, solution = _pot().emd(source, target, offered, numItermax=2**31 - 1, log=True)
            cost, leaving, arriving = float(solution["cost"]), solution["u"], solution["v"]
            better = np.setdiff1d(self._paying(leaving, arriving), routes) if cost > _ACCURACY else ()
            if not len(better):
                self._routes = routes[costs - leaving[rows] - arriving[columns] < _PROMISING]
                return cost, arriving
            routes = np.concatenate([routes, better])

    def _paying(self, leaving: Array, arriving: Array) -> Array:
        """The best route from and to each trace, where it costs less than the potentials at its ends."""
        everyone = np.arange(len(leaving))
        rows = np.concatenate([everyone, self._cheapest(leaving)])
        columns = np.concatenate([self._cheapest(arriving), everyone])
        pays = self._costs[rows, columns] - leaving[rows] - arriving[columns] < -_ACCURACY
        return (rows * len(leaving) + columns)[pays]

    def _cheapest(self, potentials: Array) -> Array:
        """Each trace's best partner. The costs are symmetric, so their rows serve for both directions."""
        blocks = (self._costs[start : start + _BLOCK] for start in range(0, len(potentials), _BLOCK))
        return np.concatenate([(block - potentials).argmin(axis=1) for block in blocks])


def _staircase(source: Array, target: Array) -> Array:
    """The routes of the north-west corner rule, which can always carry all the mass."""
    size = len(source)
    down = np.argsort(np.concatenate([source.cumsum()[:-1], target.cumsum()[:-1]]), kind="stable") < size - 1
    return np.concatenate([[0], np.where(down, size, 1)]).cumsum()


def _pot() -> Any:
    """POT takes most of a second to import, and several more if it is left to look for tensor libraries."""
    for backend in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{backend}", "1")
    import ot

    return ot

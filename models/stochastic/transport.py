"""The earth mover's distance between two distributions over the same traces."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from ..compiled import Array
from .language import TooLargeError, Trace

MAX_VARIANTS = 4_000
"""Time and memory grow with the square of the number of variants."""


class Transport:
    """Moving a unit of mass between two traces costs their Levenshtein distance over the longer one's length."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        if len(traces) > MAX_VARIANTS:
            raise TooLargeError(
                f"rEMD compares every pair of variants, so it takes at most {MAX_VARIANTS:,}, and the log has "
                f"{len(traces):,}. Use a sample of its cases, or another measure."
            )
        codes: dict[str, int] = {}
        words = ["".join(chr(codes.setdefault(activity, len(codes))) for activity in trace) for trace in traces]
        self._costs: Array = cdist(words, words, scorer=Levenshtein.normalized_distance, dtype=np.float64)

    def solve(self, source: Array, target: Array) -> tuple[float, Array]:
        """The least cost, and its slope in each mass of `target` (the dual potentials, known up to a constant)."""
        # The costs break the triangle inequality, so the mass that both sides share cannot be cancelled beforehand.
        _, solution = _pot().emd(source, target, self._costs, numItermax=2**31 - 1, log=True)
        return float(solution["cost"]), solution["v"]


def _pot() -> Any:
    """POT takes most of a second to import, and several more if it is left to look for tensor libraries."""
    for backend in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{backend}", "1")
    import ot

    return ot

"""Sorts a numeric signal's values into bins by its own past quantiles, whatever its unit, skew or outliers."""

from statistics import NormalDist

import numpy as np

from .compiled import Record, Single, kernel, record
from .lanes import WIDTH, load, total

BINS = 15
SAMPLE = 512
"""Bins follow the first so many values, and then stay put, so that what was learnt about a bin remains true."""

# Even steps on a normal scale: narrow bins in the tails, where the warning signs are.
_LEVELS = np.array([NormalDist().cdf(z) for z in np.linspace(-2.2, 2.2, BINS - 1)])
_ABOVE_ALL = float(np.finfo(np.float32).max)

QUANTILES = record(size="i8", edges=("f4", 2 * WIDTH), sample=("f4", SAMPLE))


@kernel
def observe(quantiles: Record, value: Single) -> None:
    if quantiles.size == SAMPLE:
        return
    place = quantiles.size
    while place > 0 and quantiles.sample[place - 1] > value:
        quantiles.sample[place] = quantiles.sample[place - 1]
        place -= 1
    quantiles.sample[place] = value
    quantiles.size += 1
    for edge in range(2 * WIDTH):
        quantiles.edges[edge] = quantiles.sample[int(_LEVELS[edge] * quantiles.size)] if edge < BINS - 1 else _ABOVE_ALL


@kernel
def bin_of(quantiles: Record, value: Single) -> int:
    """From 0 to BINS - 1. A value that equals several edges goes to the middle of them."""
    low, high = load(quantiles.edges, 0), load(quantiles.edges, WIDTH)
    return int(total((low < value) + (high < value) + 0.5 * ((low == value) + (high == value))))

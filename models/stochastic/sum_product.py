"""Sums of products of positive numbers, and their derivatives.

With `logs` set, every value is a logarithm. That is several times slower, and is for values below `TINY`.

Derivatives are flows: the flow of a value x is ∂f/∂ ln x. A sum passes its flow back to each term in proportion to
the term's share, so flows need no scaling however small the values are.
"""

import math
from typing import Any

import numpy as np

from ..compiled import Array, Records, kernel, record, routine

TERM = record(source=np.uint32, factor=np.uint32, target=np.uint32)
"""Stands for targets[target] += sources[source] · factors[factor]."""

Flowing = tuple[Array, Array]
"""Values and their flows."""

TINY = 1e-280
"""A sum above this has lost nothing that matters to terms that underflowed."""


@kernel
def zero(logs: bool) -> float:
    return -math.inf if logs else 0.0


@kernel
def one(logs: bool) -> float:
    return 0.0 if logs else 1.0


@kernel
def times(first: Any, second: Any, logs: bool) -> float:
    return first + second if logs else first * second


@kernel
def inverse(value: float, logs: bool) -> float:
    return -value if logs else 1 / value


@kernel
def plus(first: Any, second: Any, logs: bool) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second))) if logs else first + second


@routine
def add_terms(terms: Records, sources: Array, scale: Any, factors: Array, targets: Array, logs: bool) -> None:
    """Add the terms in order, each times `scale`. `sources` and `targets` may be one array."""
    for term in terms:
        product = times(times(sources[term.source], scale, logs), factors[term.factor], logs)
        targets[term.target] = plus(targets[term.target], product, logs)


@routine
def return_flows(terms: Records, sources: Flowing, scale: Any, factors: Flowing, targets: Flowing, logs: bool) -> None:
    """The derivative of `add_terms`: pass the targets' flows back to the sources and the factors."""
    for index in range(len(terms)):
        term = terms[len(terms) - 1 - index]
        product = times(times(sources[0][term.source], scale, logs), factors[0][term.factor], logs)
        total = targets[0][term.target]
        flow = targets[1][term.target] * (math.exp(product - total) if logs else product / total)
        sources[1][term.source] += flow
        factors[1][term.factor] += flow

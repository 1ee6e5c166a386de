"""Arithmetic circuits over positive numbers, evaluated as logarithms and differentiated in one backward pass.

A gate is a sum of terms, and a term is `left · right ** power` of two earlier gates. Nothing is ever subtracted, so
even the smallest result keeps its digits.
"""

import math
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..compiled import Array, entry
from .language import TooLargeError

Gate = int

ZERO: Gate = 0
ONE: Gate = 1
_FIRST_INPUT: Gate = 2

MAX_TERMS = 10_000_000
"""A term takes 20 bytes, and the gate that it belongs to 20 more."""


class Wiring(NamedTuple):
    sizes: Array  # int32 (gates after the inputs): the number of terms of each
    left: Array  # int32 (terms)
    right: Array  # int32 (terms)
    power: Array  # int32 (terms)


class CircuitBuilder:
    """Adds gates, and folds away those that only involve ZERO and ONE."""

    def __init__(self, inputs: int) -> None:
        self.inputs = range(_FIRST_INPUT, _FIRST_INPUT + inputs)
        """The gates whose values are exp(parameter)."""
        self._sizes, self._left, self._right, self._power = (array("i") for _ in Wiring._fields)
        self._products: dict[tuple[Gate, Gate, int], Gate] = {}

    def times(self, left: Gate, right: Gate, power: int = 1) -> Gate:
        """left · right ** power, where the power is not 0."""
        if left == ZERO or right == ZERO:
            return ZERO
        if right == ONE:
            return left
        if left == ONE and power == 1:
            return right
        term = left, right, power
        if term not in self._products:
            self._products[term] = self._add([term])
        return self._products[term]

    def product(self, factors: Iterable[Gate]) -> Gate:
        """Stops drawing factors at the first ZERO."""
        result = ONE
        for factor in factors:
            result = self.times(result, factor)
            if result == ZERO:
                break
        return result

    def sum(self, parts: Iterable[Gate]) -> Gate:
        return self.dot((part, ONE) for part in parts)

    def dot(self, pairs: Iterable[tuple[Gate, Gate]]) -> Gate:
        """The sum of the pairs' products."""
        terms = [(left, right, 1) for left, right in pairs if left != ZERO and right != ZERO]
        if len(terms) > 1:
            return self._add(terms)
        return self.times(*terms[0]) if terms else ZERO

    def layer(self, sizes: Array, left: Array, right: Array) -> Array:
        """Many `dot`s at once: gate i takes the next `sizes[i]` pairs."""
        first = self._reserve(len(left))
        columns = self._sizes, self._left, self._right, self._power
        for column, values in zip(columns, (sizes, left, right, np.ones(len(left))), strict=True):
            column.frombytes(values.astype(np.int32, copy=False).tobytes())
        return np.arange(first, first + len(sizes), dtype=np.int32)

    def build(self, outputs: Sequence[Gate]) -> "Circuit":
        columns = self._sizes, self._left, self._right, self._power
        return Circuit(Wiring(*(np.frombuffer(column, np.int32) for column in columns)), len(self.inputs), outputs)

    def _add(self, terms: Sequence[tuple[Gate, Gate, int]]) -> Gate:
        gate = self._reserve(len(terms))
        self._sizes.append(len(terms))
        for left, right, power in terms:
            self._left.append(left)
            self._right.append(right)
            self._power.append(power)
        return gate

    def _reserve(self, terms: int) -> Gate:
        """The next gate's number."""
        if len(self._left) + terms > MAX_TERMS:
            raise TooLargeError(
                f"The probabilities of these traces take more than {MAX_TERMS:,} terms to compute. "
                "Use fewer traces, or a simpler model, such as one discovered with more noise."
            )
        return self.inputs.stop + len(self._sizes)


class Circuit:
    """An `Unfolding` whose outputs are the traces' probabilities."""

    def __init__(self, wiring: Wiring, inputs: int, outputs: Sequence[Gate]) -> None:
        self._wiring, self._outputs = wiring, np.array(outputs, np.intp)
        self._inputs = slice(_FIRST_INPUT, _FIRST_INPUT + inputs)
        self._logs = np.zeros(self._inputs.stop + len(wiring.sizes))
        self._logs[ZERO] = -np.inf
        self._shares = np.zeros(len(wiring.left))

    def log_probabilities(self, parameters: Array) -> Array:
        self._logs[self._inputs] = parameters
        _forward(self._wiring, self._logs, self._shares)
        return self._logs[self._outputs]

    def gradient(self, coefficients: Array) -> Array:
        fits = np.isfinite(self._logs[self._outputs])
        slopes = np.zeros_like(self._logs)
        np.add.at(slopes, self._outputs[fits], coefficients[fits])
        _backward(self._wiring, self._shares, slopes)
        return slopes[self._inputs].copy()


@entry
def _forward(wiring: Wiring, logs: Array, shares: Array) -> None:
    """Fills in `logs` (gates) after the inputs, and each term's share of its gate in `shares` (terms)."""
    first_gate, stop = len(logs) - len(wiring.sizes), 0
    for index in range(len(wiring.sizes)):
        start, stop = stop, stop + wiring.sizes[index]
        peak = -math.inf
        for term in range(start, stop):
            shares[term] = logs[wiring.left[term]] + wiring.power[term] * logs[wiring.right[term]]
            if shares[term] > peak:
                peak = shares[term]
        if peak == -math.inf or stop - start == 1:
            for term in range(start, stop):
                shares[term] = peak > -math.inf
            logs[first_gate + index] = peak
            continue
        total = 0.0
        for term in range(start, stop):
            shares[term] = math.exp(shares[term] - peak)
            total += shares[term]
        for term in range(start, stop):
            shares[term] /= total
        logs[first_gate + index] = peak + math.log(total)


@entry
def _backward(wiring: Wiring, shares: Array, slopes: Array) -> None:
    """Passes `slopes` (gates), the derivatives by each gate's logarithm, down to the inputs."""
    first_gate, start = len(slopes) - len(wiring.sizes), len(shares)
    for index in range(len(wiring.sizes) - 1, -1, -1):
        start, stop = start - wiring.sizes[index], start
        slope = slopes[first_gate + index]
        for term in range(start, stop):
            slopes[wiring.left[term]] += slope * shares[term]
            slopes[wiring.right[term]] += slope * shares[term] * wiring.power[term]

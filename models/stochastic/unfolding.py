"""Exact probabilities of traces under a net, and their gradient, by unfolding the net along the traces' prefix tree.

A prefix holds one probability for each state that it can reach and from which one of its traces can finish. Prefixes
with the same such states share their terms, so the structure is far smaller than the work of an evaluation.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compiled import Array, Record, Records, entry, kernel, record
from .elimination import END, SILENT, Chain, Values, differentiate, evaluate
from .language import Trace
from .sum_product import TINY, Flowing, add_terms, one, return_flows, zero
from .supports import EMPTY, Supports

_PREFIX = record(
    parent=np.int64,
    first_pair=np.int64,
    end_pair=np.int64,
    first_visible=np.int64,  # the terms that lead here from the parent
    end_visible=np.int64,
    first_silent=np.int64,  # the terms within this prefix
    end_silent=np.int64,
)
_BYTES_PER_PAIR = 16  # a value and its flow
_UNKNOWN = -3  # a label that no move has


class _Circuit(NamedTuple):
    """Prefixes come after their parents. A whole trace has a child by `END`, whose one pair has its probability."""

    prefixes: Records  # _PREFIX
    terms: Records  # TERM
    values: Array  # float64 (pairs): P(the prefix, then this state), over the prefix's unit
    log_unit: Array  # float64 (prefixes)
    scale: Array  # float64 (prefixes): from a prefix's unit to that of its children


class NetUnfolding:
    """The `Unfolding` of a net. The chain's labels count through `activities`."""

    def __init__(self, chain: Chain, activities: Sequence[str], traces: Sequence[Trace]) -> None:
        self._chain = chain
        parents, labels, leaves = _prefix_tree(traces, activities)
        supports = Supports(chain.moves)
        live = _live_supports(supports, chain.initial, parents, labels)
        self._circuit, position = _circuit(supports, live, parents, labels)
        self._fits = position[leaves] >= 0
        self._leaves = position[leaves][self._fits]
        self._leaf_pairs = self._circuit.prefixes["first_pair"][self._leaves]
        self._moves: Values | None = None
        self._logs = False

    @property
    def pairs(self) -> int:
        """The number of (prefix, marking) pairs that an evaluation computes."""
        return len(self._circuit.values)

    def log_probabilities(self, parameters: Array) -> Array:
        circuit = self._circuit
        # Scaling keeps long traces in range, but not states of one prefix whose odds pass 1e280. Logarithms do.
        for self._logs in (False, True):
            self._moves = evaluate(self._chain, np.asarray(parameters, np.float64), self._logs)
            if self._moves is not None and _forward(circuit, self._moves.probabilities, self._logs):
                break
        ends = circuit.values[self._leaf_pairs]
        result = np.full(len(self._fits), -math.inf)
        result[self._fits] = circuit.log_unit[self._leaves] + (ends if self._logs else np.log(ends))
        return np.minimum(result, 0)

    def gradient(self, coefficients: Array) -> Array:
        if self._moves is None:
            raise RuntimeError("call log_probabilities before gradient")
        flows, move_flows = np.zeros(self.pairs), np.zeros(len(self._moves.probabilities))
        np.add.at(flows, self._leaf_pairs, np.asarray(coefficients, np.float64)[self._fits])
        _backward(self._circuit, flows, (self._moves.probabilities, move_flows), self._logs)
        return differentiate(self._chain, self._moves, move_flows, self._logs)


def _prefix_tree(traces: Sequence[Trace], activities: Sequence[str]) -> tuple[list[int], list[int], list[int]]:
    """Each prefix's parent and last label, and each trace's leaf. Prefix 0 is the empty one."""
    numbers = {activity: number for number, activity in enumerate(activities)}
    children: dict[tuple[int, int], int] = {}
    leaves = []
    for trace in traces:
        prefix = 0
        for activity in trace:
            prefix = children.setdefault((prefix, numbers.get(activity, _UNKNOWN)), len(children) + 1)
        leaves.append(children.setdefault((prefix, END), len(children) + 1))
    return [0, *(parent for parent, _ in children)], [SILENT, *(label for _, label in children)], leaves


def _live_supports(supports: Supports, initial: int, parents: list[int], labels: list[int]) -> list[int]:
    """For each prefix, the states that it can reach and from which one of its traces can finish."""
    reached = [supports.after(supports.number(np.array([initial])), SILENT)]
    for parent, label in zip(parents[1:], labels[1:], strict=True):
        reached.append(supports.after(reached[parent], label))
    live = [support if label == END else EMPTY for support, label in zip(reached, labels, strict=True)]
    for prefix in range(len(parents) - 1, 0, -1):
        if live[prefix] != EMPTY:
            parent = parents[prefix]
            live[parent] = supports.union(live[parent], supports.before(reached[parent], labels[prefix], live[prefix]))
    return live


def _circuit(supports: Supports, live: list[int], parents: list[int], labels: list[int]) -> tuple[_Circuit, Array]:
    """The circuit of the prefixes that have live states, and each prefix's position in it, or -1."""
    position, rows, pairs = [-1] * len(live), [], 0
    for prefix, (support, parent, label) in enumerate(zip(live, parents, labels, strict=True)):
        if support != EMPTY:
            position[prefix] = len(rows)
            visible = supports.span(live[parent], label, support) if prefix else (0, 0)
            end = pairs + len(supports.states[support])
            rows.append((position[parent], pairs, end, *visible, *supports.span(support, SILENT, support)))
            pairs = end
    supports.spend(pairs * _BYTES_PER_PAIR)
    prefixes = np.array(rows, _PREFIX)
    circuit = _Circuit(prefixes, supports.terms(), np.empty(pairs), np.zeros(len(rows)), np.ones(len(rows)))
    return circuit, np.array(position)


@kernel
def _pairs(prefix: Record) -> slice:
    return slice(prefix.first_pair, prefix.end_pair)


@entry
def _forward(circuit: _Circuit, probabilities: Array, logs: bool) -> bool:
    """False if a value has come too near to underflow."""
    for index in range(len(circuit.prefixes)):
        prefix = circuit.prefixes[index]
        here = circuit.values[_pairs(prefix)]
        for pair in range(len(here)):
            here[pair] = zero(logs)
        if index == 0:
            here[0] = one(logs)  # silent moves lead forwards, so the initial state is the first
        else:
            before, scale = circuit.values[_pairs(circuit.prefixes[prefix.parent])], circuit.scale[prefix.parent]
            add_terms(
                circuit.terms[prefix.first_visible : prefix.end_visible], before, scale, probabilities, here, logs
            )
            circuit.log_unit[index] = 0.0 if logs else circuit.log_unit[prefix.parent] - math.log(scale)
        add_terms(circuit.terms[prefix.first_silent : prefix.end_silent], here, one(logs), probabilities, here, logs)
        total = 0.0
        for value in here:
            total += value
            if value < TINY and not logs:
                return False
        circuit.scale[index] = 0.0 if logs else 1 / total
    return True


@entry
def _backward(circuit: _Circuit, flows: Array, moves: Flowing, logs: bool) -> None:
    for index in range(len(circuit.prefixes) - 1, -1, -1):
        prefix = circuit.prefixes[index]
        parent, scale = circuit.prefixes[prefix.parent], circuit.scale[prefix.parent]
        here = circuit.values[_pairs(prefix)], flows[_pairs(prefix)]
        before = circuit.values[_pairs(parent)], flows[_pairs(parent)]
        return_flows(circuit.terms[prefix.first_silent : prefix.end_silent], here, one(logs), moves, here, logs)
        return_flows(circuit.terms[prefix.first_visible : prefix.end_visible], before, scale, moves, here, logs)

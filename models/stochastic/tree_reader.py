"""The forward algorithm on a node's automaton, written out as layers of a circuit.

It keeps only the positions that a trace's prefix reaches and from which the rest of the trace can be read. Sets of
positions recur, so the work on each is done once.
"""

from typing import NamedTuple

import numpy as np

from ..compiled import Array
from .circuit import ONE, ZERO, CircuitBuilder, Gate
from .language import TooLargeError, Trace
from .tree_nodes import Node
from .tree_positions import START, Position, Positions

MAX_EDGES = 10_000_000
"""Kept between the distinct sets of positions that one node's traces reach or need."""

_ROW_COST = 4  # looking a position up counts as this many edges, so that the budget bounds time as well


class _Edges(NamedTuple):
    """From one set of positions to another, by one label, sorted by target."""

    reached: int  # the second set
    sizes: Array  # the number of edges into each of its positions
    sources: Array  # indices into the first set
    weights: Array  # gates


class _Layer(NamedTuple):
    """The edges into some of the targets."""

    needs: bytes  # which of the first set's positions they come from, as a mask
    sizes: Array  # the number of edges into each of those targets
    sources: Array  # counted among the positions in `needs`
    weights: Array


class Reader:
    def __init__(self, node: Node, positions: Positions, circuit: CircuitBuilder) -> None:
        self._node, self._positions, self._circuit = node, positions, circuit
        self._places: list[Position] = [START]
        self._numbers: dict[Position, int] = {START: 0}
        self._rows: dict[tuple[int, str], Array] = {}
        self._sets: list[list[int]] = [[0]]
        self._set_numbers: dict[bytes, int] = {}
        self._edges: dict[tuple[int, str], _Edges] = {}
        self._spent = 0
        self._endings: dict[int, Array] = {}
        self._layers: dict[tuple[int, str, bytes], _Layer] = {}
        self._prefixes: dict[tuple[Gate, str, bytes], Array] = {}

    def probability(self, trace: Trace) -> Gate:
        path = [0]
        for label in trace:
            path.append(self._follow(path[-1], label).reached)
        endings = self._ending(path.pop())
        can_end = endings != ZERO
        if not can_end.any():
            return ZERO

        needs, steps = can_end.tobytes(), []
        for origin, label in zip(reversed(path), reversed(trace), strict=True):
            layer = self._layer(origin, label, needs)
            steps.append((label, needs, layer))
            needs = layer.needs

        forward = np.array([ONE], np.int32)
        for label, needs, layer in reversed(steps):
            key = int(forward[0]), label, needs
            if key not in self._prefixes:
                self._prefixes[key] = self._circuit.layer(layer.sizes, forward[layer.sources], layer.weights)
            forward = self._prefixes[key]
        return self._circuit.dot(zip(forward.tolist(), endings[can_end].tolist(), strict=True))

    def _follow(self, origin: int, label: str) -> _Edges:
        if (origin, label) not in self._edges:
            rows = [self._row(place, label) for place in self._sets[origin]]
            sizes = [len(row) for row in rows]
            self._spend(sum(sizes) + _ROW_COST * len(rows))
            places, weights = np.concatenate([np.empty((0, 2), np.int32), *rows]).T
            reached, incoming = np.unique(places, return_counts=True)
            number = self._set_numbers.setdefault(reached.tobytes(), len(self._sets))
            if number == len(self._sets):
                self._sets.append(reached.tolist())
            sources, order = np.repeat(np.arange(len(rows), dtype=np.int32), sizes), np.argsort(places, kind="stable")
            self._edges[origin, label] = _Edges(number, incoming, sources[order], weights[order])
        return self._edges[origin, label]

    def _row(self, place: int, label: str) -> Array:
        """int32 (moves, 2): the number of each next position, and the gate of its weight."""
        if (place, label) not in self._rows:
            row = []
            for position, weight in self._positions.step(self._node, self._places[place], label).items():
                number = self._numbers.setdefault(position, len(self._places))
                if number == len(self._places):
                    self._places.append(position)
                row.append((number, weight))
            self._rows[place, label] = np.array(row, np.int32).reshape(-1, 2)
        return self._rows[place, label]

    def _ending(self, reached: int) -> Array:
        if reached not in self._endings:
            gates = [self._positions.end(self._node, self._places[place]) for place in self._sets[reached]]
            self._endings[reached] = np.array(gates, np.int32)
        return self._endings[reached]

    def _layer(self, origin: int, label: str, wanted: bytes) -> _Layer:
        if (origin, label, wanted) not in self._layers:
            edges, mask = self._edges[origin, label], np.frombuffer(wanted, bool)
            kept = np.repeat(mask, edges.sizes)
            needed = edges.sources[kept]
            self._spend(len(needed))
            needs = np.zeros(len(self._sets[origin]), bool)
            needs[needed] = True
            sizes, sources = edges.sizes[mask], (needs.cumsum(dtype=np.int32) - 1)[needed]
            self._layers[origin, label, wanted] = _Layer(needs.tobytes(), sizes, sources, edges.weights[kept])
        return self._layers[origin, label, wanted]

    def _spend(self, edges: int) -> None:
        self._spent += edges
        if self._spent > MAX_EDGES:
            raise TooLargeError(
                f"The tree can read these traces in too many ways: they take more than {MAX_EDGES:,} edges. "
                "Use fewer traces, or a simpler tree, such as one discovered with more noise."
            )

"""Drawing traces from a tree, straight from the definition of its operators."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from .language import TooLargeError, Trace

if TYPE_CHECKING:
    from .tree import StochasticTree

MAX_ROUNDS = 1_000_000
"""Of all the loops in one case."""

_BLOCK = 1_024  # numpy is slow to give one number at a time

_Play = Callable[[list[str]], None]
"""Appends a node's trace."""


def sample_tree(tree: "StochasticTree", cases: int, random: np.random.Generator) -> list[Trace]:
    sampler = _Sampler(random)
    play = sampler.player(tree)
    traces: list[Trace] = []
    for _ in range(cases):
        sampler.rounds, events = 0, []
        play(events)
        traces.append(tuple(events))
    return traces


def _uniforms(random: np.random.Generator) -> Iterator[float]:
    while True:
        yield from random.random(_BLOCK).tolist()


class _Sampler:
    def __init__(self, random: np.random.Generator) -> None:
        self._uniforms, self.rounds = _uniforms(random), 0

    def player(self, tree: "StochasticTree") -> _Play:
        children, shares = [self.player(child) for child in tree.children], tree.shares
        match tree.operator:
            case "leaf":
                own = [] if tree.label is None else [tree.label]
                return lambda events: events.extend(own)
            case "sequence":
                return lambda events: self._sequence(children, events)
            case "choice":
                return lambda events: children[self._pick(shares)](events)
            case "parallel":
                return lambda events: self._parallel(children, shares, events)
            case "loop":
                return lambda events: self._loop(children, shares[0], events)

    def _pick(self, weights: Sequence[float]) -> int:
        totals = list(accumulate(weights))
        return bisect(totals, next(self._uniforms) * totals[-1], hi=len(totals) - 1)

    def _sequence(self, children: list[_Play], events: list[str]) -> None:
        for child in children:
            child(events)

    def _parallel(self, children: list[_Play], shares: Sequence[float], events: list[str]) -> None:
        queues, weights = [], []
        for child, share in zip(children, shares, strict=True):
            child(drawn := [])
            if drawn:
                queues.append(drawn[::-1])
                weights.append(share)
        while queues:
            index = self._pick(weights)
            events.append(queues[index].pop())
            if not queues[index]:
                del queues[index], weights[index]

    def _loop(self, children: list[_Play], again: float, events: list[str]) -> None:
        body, redo = children
        body(events)
        while next(self._uniforms) < again:
            self.rounds += 1
            if self.rounds > MAX_ROUNDS:
                raise TooLargeError(
                    f"A case went round the tree's loops more than {MAX_ROUNDS:,} times. Lower their P(redo)."
                )
            redo(events)
            body(events)

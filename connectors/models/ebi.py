"""Ebi's text formats: `.slpn` for nets and `.slang` for languages. Each has one item a line, and # starts a comment."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ...models.errors import InputError
from ...models.stochastic.language import Language, Trace
from ...models.stochastic.net import StochasticNet, Transition
from ..logs.files import read_text
from .numbers import MAX_TOKENS, quoted, read_count, read_weight

_NET_HEADER = "stochastic labelled Petri net"
_LANGUAGE_HEADER = "finite stochastic language"


class _Items:
    def __init__(self, path: Path, header: str) -> None:
        self._name, self._line = path.name, 1
        lines = enumerate(read_text(path, "utf-8").removesuffix("\n").split("\n"), 1)
        self._rest = ((number, line) for number, line in lines if not line.lstrip().startswith("#"))
        if (first := self.filled("the header")).strip() != header:
            raise InputError(f'{self.where}: expected "{header}", not {quoted(first)}')

    @property
    def where(self) -> str:
        return f"{self._name} line {self._line}"

    def text(self, what: str) -> str:
        try:
            self._line, line = next(self._rest)
        except StopIteration:
            raise InputError(f"{self.where}: the file ends before {what}") from None
        return line

    def filled(self, what: str) -> str:
        """The next line that is not blank. Only an activity can be blank."""
        while not (line := self.text(what)).strip():
            pass
        return line

    def count(self, what: str, most: int = 10**9) -> int:
        return read_count(self.filled(what), what, self.where, most)

    def weight(self, what: str) -> float:
        return read_weight(self.filled(what), what, self.where)

    def finish(self, things: str) -> None:
        for self._line, line in self._rest:
            if line.strip():
                raise InputError(f"{self.where}: there are more {things} than the file says it has")


def read_slang(path: Path) -> Language:
    items = _Items(path, _LANGUAGE_HEADER)
    weights: defaultdict[Trace, float] = defaultdict(float)
    for number in range(items.count("the number of traces")):
        probability = items.weight(f"the probability of trace {number}")
        length = items.count(f"the number of events of trace {number}")
        trace = tuple(items.text(f"the last event of trace {number}") for _ in range(length))
        if probability:
            weights[trace] += probability
    items.finish("traces or events")
    if not weights:
        raise InputError(f"{path.name}: there is no trace with a probability above 0 in it")
    return Language(tuple(weights), np.array(list(weights.values())))


def read_slpn(path: Path) -> StochasticNet:
    items = _Items(path, _NET_HEADER)
    size = items.count("the number of places")
    initial = tuple(items.count(f"the initial marking of place {place}", MAX_TOKENS) for place in range(size))

    def places(side: str, number: int) -> tuple[int, ...]:
        listed = items.count(f"the number of {side} places of transition {number}")
        return tuple(items.count(f"an {side} place of transition {number}", size - 1) for _ in range(listed))

    transitions = []
    for number in range(items.count("the number of transitions")):
        line = items.filled(f"transition {number}").lstrip()
        if line.rstrip() != "silent" and not line.startswith("label "):
            raise InputError(f'{items.where}: expected "silent" or "label ACTIVITY", not {quoted(line)}')
        label = line.removeprefix("label ") if line.startswith("label ") else None
        weight = items.weight(f"the weight of transition {number}")
        transitions.append(Transition(f"t{number}", label, places("input", number), places("output", number), weight))
    items.finish("transitions or places")
    return StochasticNet(tuple(f"p{place}" for place in range(size)), tuple(transitions), initial)

"""Ebi's text formats: `.slpn` for nets and `.slang` for languages. Each has one item a line, and # starts a comment."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ...models.errors import InputError
from ...models.stochastic.language import Language, Trace
from ...models.stochastic.net import StochasticNet, Transition
from ..logs.files import read_text
from .endings import dead_markings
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
        if first != first.rstrip():
            raise InputError(f"{self.where}: remove the spaces that end lines, or they would become part of activities")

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
        for number, line in self._rest:
            if line.strip():
                self._line = number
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


def slpn_text(net: StochasticNet) -> str:
    _refuse_deadlocks(net)
    lines: list[object] = [_NET_HEADER, "# number of places", len(net.places), "# initial marking", *net.initial]
    lines += ["# number of transitions", len(net.transitions)]
    for number, transition in enumerate(net.transitions):
        label = transition.label
        if label is not None and ("\n" in label or "\r" in label):
            raise InputError(f".slpn cannot hold the line break in the activity {quoted(label)}. Write .pnml")
        lines += [f"# transition {number}", "silent" if label is None else f"label {label}"]
        lines += ["# weight", repr(float(transition.weight))]
        lines += ["# number of input places", len(transition.inputs), *transition.inputs]
        lines += ["# number of output places", len(transition.outputs), *transition.outputs]
    return "".join(f"{line}\n" for line in lines)


def _refuse_deadlocks(net: StochasticNet) -> None:
    for marking in dead_markings(net) if net.final else ():
        if marking not in net.final:
            marked = ", ".join(name for name, tokens in zip(net.places, marking, strict=True) if tokens) or "no place"
            raise InputError(
                f"the net can get stuck with tokens in {marked}, which is not a final marking, "
                "and .slpn would take such a run for a trace. Write .pnml"
            )

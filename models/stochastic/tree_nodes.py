"""A tree's nodes inside a circuit: their probabilities as gates, and what follows from them before any trace."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .circuit import ONE, ZERO, CircuitBuilder, Gate

if TYPE_CHECKING:
    from .tree import StochasticTree


class Node:
    """Takes its parameters from `inputs`, before its children do."""

    def __init__(self, tree: "StochasticTree", circuit: CircuitBuilder, inputs: Iterator[Gate]) -> None:
        self.operator, self._circuit = tree.operator, circuit
        self._weights = [next(inputs) for _ in range(tree.arity)]
        self._totals: dict[tuple[int, ...], Gate] = {}
        if tree.operator == "loop":
            self._weights.append(ONE)
        self.children = [Node(child, circuit, inputs) for child in tree.children]

        self.owners = {label: index for index, child in enumerate(self.children) for label in child.labels}
        """A child that has each label. It is the only one if the node is `disjoint`."""
        self.labels = frozenset(self.owners if tree.label is None else [tree.label])
        self.disjoint = len(self.owners) == sum(len(child.labels) for child in self.children)

        everyone = range(len(self._weights))
        self.shares = [self.share(index, everyone) for index in everyone]
        """The probability of each child; under a loop, of a redo and of leaving."""
        self.silent_rounds = self._silent_rounds() if tree.operator == "loop" else ONE
        """Σ over k of the probability that a loop redoes k times in a row without an event."""
        self.empty, self.visible = self._emptiness()
        """The probabilities of the empty trace and of any other. Both are kept, as 1 - x would lose digits."""

    def share(self, index: int, among: Sequence[int]) -> Gate:
        """A child's weight over that of some children, itself included."""
        if len(among) == 1:
            return ONE
        key = tuple(among)
        if key not in self._totals:
            self._totals[key] = self._circuit.sum(self._weights[each] for each in among)
        return self._circuit.times(self._weights[index], self._totals[key], -1)

    def _silent_rounds(self) -> Gate:
        circuit, (again, leave) = self._circuit, self.shares
        empty, visible = self._all_of(self.children)
        return ONE if empty == ZERO else circuit.times(ONE, circuit.dot([(leave, ONE), (again, visible)]), -1)

    def _emptiness(self) -> tuple[Gate, Gate]:
        circuit = self._circuit
        if not self.labels:
            return ONE, ZERO
        match self.operator:
            case "leaf":
                return ZERO, ONE
            case "choice":
                options = list(zip(self.shares, self.children, strict=True))
                empty = circuit.dot((share, child.empty) for share, child in options)
                return empty, circuit.dot((share, child.visible) for share, child in options)
            case "loop":
                body, (again, leave) = self.children[0], self.shares
                decides = circuit.times(body.empty, self.silent_rounds)
                shows_later = circuit.times(again, self._all_of(self.children)[1])
                return circuit.times(decides, leave), circuit.dot([(body.visible, ONE), (decides, shows_later)])
            case _:
                return self._all_of(self.children)

    def _all_of(self, nodes: Sequence["Node"]) -> tuple[Gate, Gate]:
        """The probabilities that all of the nodes are empty, and that some is not."""
        empty, visible = ONE, ZERO
        for node in nodes:
            visible = self._circuit.dot([(visible, ONE), (empty, node.visible)])
            empty = self._circuit.times(empty, node.empty)
        return empty, visible

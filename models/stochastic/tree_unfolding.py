"""The exact probabilities that a tree gives some traces, as one circuit.

Where the labels show which child gave each event, a trace splits in one way only, and its probability is a product
over sub-traces, which many traces share. That never builds the interleavings of parallel branches. What is ambiguous,
such as a loop with a silent part, or children with a label in common, is read by the node's automaton instead.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from .circuit import ONE, ZERO, Circuit, CircuitBuilder, Gate
from .language import TooLargeError, Trace
from .tree_nodes import Node
from .tree_positions import Positions
from .tree_reader import Reader

if TYPE_CHECKING:
    from .tree import StochasticTree


def unfold_tree(tree: "StochasticTree", traces: Sequence[Trace]) -> Circuit:
    try:
        circuit = CircuitBuilder(len(tree.parameters))
        root, splitter = Node(tree, circuit, iter(circuit.inputs)), _Splitter(circuit)
        return circuit.build([splitter.probability(root, tuple(trace)) for trace in traces])
    except RecursionError:
        raise TooLargeError("The tree is nested too deeply. Join nested nodes of the same kind into one.") from None


class _Splitter:
    def __init__(self, circuit: CircuitBuilder) -> None:
        self._circuit, self._positions = circuit, Positions(circuit)
        self._known: dict[tuple[Node, Trace], Gate] = {}
        self._readers: dict[Node, Reader] = {}

    def probability(self, node: Node, trace: Trace) -> Gate:
        """That the node gives exactly this trace."""
        if not trace:
            return node.empty
        if not node.labels.issuperset(trace):
            return ZERO
        if node.operator == "leaf":
            return ONE if len(trace) == 1 else ZERO
        if (node, trace) not in self._known:
            self._known[node, trace] = self._split(node, trace)
        return self._known[node, trace]

    def _split(self, node: Node, trace: Trace) -> Gate:
        match node.operator:
            case "choice":
                return self._circuit.dot(
                    (share, self.probability(child, trace))
                    for share, child in zip(node.shares, node.children, strict=True)
                )
            case "sequence" if node.disjoint:
                return self._circuit.product(self._sequence(node, trace))
            case "parallel" if node.disjoint:
                return self._circuit.product(self._parallel(node, trace))
            case "loop" if node.disjoint and all(child.empty == ZERO for child in node.children):
                return self._circuit.product(self._loop(node, trace))
            case _:
                if node not in self._readers:
                    self._readers[node] = Reader(node, self._positions, self._circuit)
                return self._readers[node].probability(trace)

    def _sequence(self, node: Node, trace: Trace) -> Iterator[Gate]:
        owners = [node.owners[label] for label in trace]
        yield ONE if owners == sorted(owners) else ZERO
        yield from self._projections(node, trace, owners)

    def _parallel(self, node: Node, trace: Trace) -> Iterator[Gate]:
        owners = [node.owners[label] for label in trace]
        yield from self._projections(node, trace, owners)
        # The children that have events left change only at a child's last event.
        last = {owner: index for index, owner in enumerate(owners)}
        running, start = sorted(last), 0
        for index in sorted(last.values())[:-1]:
            for owner, turns in Counter(owners[start : index + 1]).items():
                yield self._circuit.times(ONE, node.share(owner, running), turns)
            running.remove(owners[index])
            start = index + 1

    def _projections(self, node: Node, trace: Trace, owners: list[int]) -> Iterator[Gate]:
        parts: list[list[str]] = [[] for _ in node.children]
        for label, owner in zip(trace, owners, strict=True):
            parts[owner].append(label)
        for child, part in zip(node.children, parts, strict=True):
            yield self.probability(child, tuple(part))

    def _loop(self, node: Node, trace: Trace) -> Iterator[Gate]:
        again, leave = node.shares
        yield leave if node.owners[trace[0]] == node.owners[trace[-1]] == 0 else ZERO
        runs = Counter((owner, tuple(run)) for owner, run in groupby(trace, node.owners.__getitem__))
        for (owner, run), count in runs.items():
            once = self._circuit.times(again if owner else ONE, self.probability(node.children[owner], run))
            yield self._circuit.times(ONE, once, count)

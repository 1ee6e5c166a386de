"""A tree as a weighted automaton, in the manner of Glushkov's, built only as far as traces lead.

A position says where a node stands just after an event, so that silent steps are summed into the weights:

- any node, before its first event: START
- a leaf, after its event: DONE
- a sequence, choice or loop: the child that gave the last event, and that child's position
- a parallel node: the position of each child, or DONE for one that has no events left

Whose turn it is under a parallel node depends on which children have events left. So a child settles that at once,
after each of its events: it is DONE, with its probability of ending there, or it is bound to give another event.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

from .circuit import ONE, ZERO, CircuitBuilder, Gate
from .language import TooLargeError
from .tree_nodes import Node

Position = Any
START: Position = "start"
DONE: Position = "done"

_Move = tuple[Position, Gate, Gate]
"""Where to, and two factors of the weight."""

MAX_MOVES = 200_000
"""Only parallel nodes come near it: within a loop, or with shared labels, each optional child multiplies the moves."""


class Positions:
    def __init__(self, circuit: CircuitBuilder) -> None:
        self._circuit, self._spent = circuit, 0
        self._steps: dict[tuple[Node, Position, str], dict[Position, Gate]] = {}
        self._onward: dict[tuple[Node, Position], tuple[list[tuple[int, Gate]], Gate]] = {}

    def step(self, node: Node, position: Position, label: str) -> dict[Position, Gate]:
        """The positions after one more event, each with its weight."""
        if label not in node.labels or position == DONE:
            return {}
        if node.operator == "leaf":
            return {DONE: ONE}
        key = node, position, label
        if key not in self._steps:
            ways: dict[Position, list[tuple[Gate, Gate]]] = defaultdict(list)
            moves = self._parallel_moves if node.operator == "parallel" else self._serial_moves
            for target, first, second in moves(node, position, label):
                self._spend()
                ways[target].append((first, second))
            self._steps[key] = {target: self._circuit.dot(pairs) for target, pairs in ways.items()}
        return self._steps[key]

    def end(self, node: Node, position: Position) -> Gate:
        """The weight of ending without another event."""
        if position == START:
            return node.empty
        if node.operator == "leaf":
            return ONE
        if node.operator == "parallel":
            return ONE if all(each == DONE for each in position) else ZERO
        return self._silently(node, position)[1]

    def _serial_moves(self, node: Node, position: Position, label: str) -> Iterator[_Move]:
        origins = [(index, START, weight) for index, weight in self._silently(node, position)[0]]
        if position != START:
            origins.append((*position, ONE))
        for index, origin, weight in origins:
            for target, move in self.step(node.children[index], origin, label).items():
                yield (index, target), weight, move

    def _silently(self, node: Node, position: Position) -> tuple[list[tuple[int, Gate]], Gate]:
        """Without an event: the children that can be entered afresh, with their weights, and the weight of ending."""
        if (node, position) in self._onward:
            return self._onward[node, position]
        circuit, children = self._circuit, node.children
        index, weight = -1, ONE
        if position != START:
            index, weight = position[0], self.end(children[position[0]], position[1])
        entries: list[tuple[int, Gate]] = []
        if node.operator == "sequence":
            for later in range(index + 1, len(children)):
                entries.append((later, weight))
                weight = circuit.times(weight, children[later].empty)
                if weight == ZERO:
                    break
        elif node.operator == "loop":
            (body, redo), (again, leave) = children, node.shares
            before_body, after_body = (ZERO, weight) if index == 0 else (weight, circuit.times(weight, body.empty))
            decides = circuit.times(after_body, node.silent_rounds)
            redoes = circuit.times(decides, again)
            entries = [(0, circuit.dot([(before_body, ONE), (redoes, redo.empty)])), (1, redoes)]
            weight = circuit.times(decides, leave)
        elif position == START:
            entries, weight = list(enumerate(node.shares)), node.empty
        entries = [(index, gate) for index, gate in entries if gate != ZERO and children[index].labels]
        self._onward[node, position] = entries, weight
        return entries, weight

    def _parallel_moves(self, node: Node, position: Position, label: str) -> Iterator[_Move]:
        if position == START:
            for opening in product(*(self._settled(child, START) for child in node.children)):
                self._spend()
                origin, weights = zip(*opening, strict=True)
                for target, move in self.step(node, origin, label).items():
                    yield target, self._circuit.product(weights), move
            return
        running = [index for index, each in enumerate(position) if each != DONE]
        for index in running:
            child = node.children[index]
            for target, move in self.step(child, position[index], label).items():
                turn = self._circuit.times(node.share(index, running), move)
                for settled, weight in self._settled(child, target):
                    yield (*position[:index], settled, *position[index + 1 :]), turn, weight

    def _settled(self, child: Node, position: Position) -> list[tuple[Position, Gate]]:
        end = self.end(child, position)
        return [(DONE, end)] * (end != ZERO) + [(position, ONE)] * self._can_go_on(child, position)

    def _can_go_on(self, node: Node, position: Position) -> bool:
        if position in (START, DONE):
            return position == START and bool(node.labels)
        if node.operator == "parallel":
            return any(each != DONE for each in position)
        return bool(self._silently(node, position)[0]) or self._can_go_on(node.children[position[0]], position[1])

    def _spend(self) -> None:
        self._spent += 1
        if self._spent > MAX_MOVES:
            raise TooLargeError(
                f"Following these traces through the tree takes more than {MAX_MOVES:,} distinct moves: too many "
                "parallel branches repeat or share labels. Use a simpler tree, such as one discovered with more noise."
            )

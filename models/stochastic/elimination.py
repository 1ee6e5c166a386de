"""A reachability graph rewritten as a Markov chain with the same traces, whose silent moves only lead forwards.

Markings become states, numbered so that a silent arc leads backwards only within a silent cycle. State by state, such
an arc is replaced by the moves of the state that it leads to. What returns to the state itself is dropped, and the
rest is scaled to sum to 1. This is the state elimination of Grassmann, Taksar and Heyman: it never subtracts, so it
stays exact when a cycle is almost never left, and a cycle that is never left ends in a state without moves.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compiled import Array, Records, entry, kernel
from .markov import first_arcs, forward_numbering
from .reachability import MAX_BYTES, Graph, over_budget
from .sum_product import TERM, TINY, Flowing, add_terms, inverse, one, plus, return_flows, times, zero

SILENT, END = -1, -2
"""Labels beside the activities, which count from 0. `END` leads from each final marking to one last state."""

_BYTES_PER_MOVE = 48  # its label and target, and a weight and a probability with their flows


class Moves(NamedTuple):
    """The moves of a state are `first[state]` to `end[state]`. Those in the gaps are steps of the elimination."""

    first: Array  # int64 (states)
    end: Array  # int64 (states)
    label: Array  # int32 (moves)
    target: Array  # int32 (moves)


class Chain(NamedTuple):
    initial: int
    moves: Moves
    firings: Records  # TERM (arcs): a move's weight gains a transition's weight
    detours: Records  # TERM: a move's weight gains a backward move's weight · the probability of a move from there
    first_detour: Array  # int64 (states + 1)


class Values(NamedTuple):
    """A chain's numbers at some parameters, or their flows."""

    transitions: Array  # (transitions + 1): the weights; the last is that of `END`
    weights: Array  # (moves)
    probabilities: Array  # (moves)
    unit: Array  # (1)


class _Arcs(NamedTuple):
    """Arcs between states, sorted by source. A silent arc's outcome is its target; any other has one of its own."""

    first: Array  # int64 (states + 1)
    outcome: Array  # int32 (arcs)
    transition: Array  # int32 (arcs)


class _Rewriting(NamedTuple):
    first: Array
    end: Array
    outcome: Array  # int32 (room for moves)
    move_to: Array  # int32 (outcomes): the latest move with this outcome, or -1
    firings: Records
    detours: Records
    first_detour: Array


def eliminate(graph: Graph, labels: Array) -> Chain:
    """`labels` has one entry a transition: the number of its activity, or `SILENT`."""
    states, finals = len(graph.is_final) + 1, np.flatnonzero(graph.is_final)
    silent = labels[graph.transition] == SILENT
    state = forward_numbering(graph.source[silent], graph.target[silent], states - 1)
    source = state[np.concatenate([graph.source, finals])]
    order = np.argsort(source, kind="stable")
    target = np.concatenate([state[graph.target], np.full(len(finals), states - 1)])[order]
    transition = np.concatenate([graph.transition, np.full(len(finals), len(labels))])[order]
    label = np.append(labels, END)[transition]
    outcome = np.where(label == SILENT, target, states + np.arange(len(label)))
    arcs = _Arcs(first_arcs(source, states), outcome.astype(np.int32), transition.astype(np.int32))

    rewriting = _rewritten(arcs)
    outcome = rewriting.outcome[: rewriting.end[-1]]
    moves = Moves(
        rewriting.first,
        rewriting.end,
        np.concatenate([np.full(states, SILENT), label]).astype(np.int32)[outcome],
        np.concatenate([np.arange(states), target]).astype(np.int32)[outcome],
    )
    detours = rewriting.detours[: rewriting.first_detour[-1]]
    return Chain(int(state[0]), moves, rewriting.firings, detours, rewriting.first_detour)


def evaluate(chain: Chain, log_weights: Array, logs: bool) -> Values | None:
    """The probabilities of the moves, or None if they need `logs`."""
    transitions = np.zeros(len(log_weights) + 1)
    transitions[:-1] = log_weights - log_weights.max(initial=-math.inf)
    moves = len(chain.moves.label)
    values = Values(
        transitions if logs else np.exp(transitions),
        np.full(moves, zero(logs)),
        np.zeros(moves),
        np.array([one(logs)]),
    )
    _evaluate(chain, values, logs)
    return values if logs or values.weights.min(initial=1) >= TINY else None


def differentiate(chain: Chain, values: Values, move_flows: Array, logs: bool) -> Array:
    """Carry the flows of the moves' probabilities back to the transitions' log weights. Overwrites `move_flows`."""
    flows = Values(np.zeros(len(values.transitions)), np.zeros(len(move_flows)), move_flows, np.zeros(1))
    _differentiate(chain, values, flows, logs)
    return flows.transitions[:-1]


def _rewritten(arcs: _Arcs) -> _Rewriting:
    states, count = len(arcs.first) - 1, len(arcs.outcome)
    most = MAX_BYTES // TERM.itemsize
    room = min(count + 4096, most)
    while True:
        # Every move comes from an arc or from a detour.
        move_room = min(count + room, MAX_BYTES // _BYTES_PER_MOVE)
        rewriting = _Rewriting(
            np.zeros(states, np.int64),
            np.zeros(states, np.int64),
            np.empty(move_room, np.int32),
            np.full(states + count, -1, np.int32),
            np.zeros(count, TERM),
            np.empty(room, TERM),
            np.zeros(states + 1, np.int64),
        )
        complete = _rewrite(arcs, rewriting, np.empty(states + count, np.int32), np.full(states + count, -1, np.int32))
        used = rewriting.first_detour.max() * TERM.itemsize + rewriting.end.max() * _BYTES_PER_MOVE
        if used > MAX_BYTES or (room == most and not complete):
            raise over_budget("solving the net's silent cycles")
        if complete:
            return rewriting
        room = min(4 * room, most)


@entry
def _rewrite(arcs: _Arcs, new: _Rewriting, reached: Array, reached_from: Array) -> bool:
    """Find every state's moves and the terms of their weights. False if there is no room for them."""
    moves = detours = 0
    for state in range(len(new.first)):
        count = 0
        for arc in range(arcs.first[state], arcs.first[state + 1]):
            count = _note(arcs.outcome[arc], state, reached, reached_from, count)
        index, earliest, needed = 0, state + 1, 0
        while index < count:
            outcome = reached[index]
            index += 1
            earliest = min(earliest, outcome)
            if outcome < state:
                needed += new.end[outcome] - new.first[outcome]
                for move in range(new.first[outcome], new.end[outcome]):
                    count = _note(new.outcome[move], state, reached, reached_from, count)
        if moves + count > len(new.outcome) or detours + needed > len(new.detours):
            return False

        # Backward moves are in order, so that each has its whole weight before that is passed on.
        start = moves
        for outcome in range(earliest, state + 1):
            if reached_from[outcome] == state:
                new.outcome[moves], new.move_to[outcome] = outcome, moves
                moves += 1
        new.first[state] = moves
        for outcome in reached[:count]:
            if outcome > state:
                new.outcome[moves], new.move_to[outcome] = outcome, moves
                moves += 1
        new.end[state] = moves

        for arc in range(arcs.first[state], arcs.first[state + 1]):
            firing = new.firings[arc]
            firing.source, firing.target = arcs.transition[arc], new.move_to[arcs.outcome[arc]]
        for backward in range(start, new.first[state]):
            earlier = new.outcome[backward]
            if earlier < state:
                for move in range(new.first[earlier], new.end[earlier]):
                    detour = new.detours[detours]
                    detour.source, detour.factor, detour.target = backward, move, new.move_to[new.outcome[move]]
                    detours += 1
        new.first_detour[state + 1] = detours
    return True


@kernel
def _note(outcome: int, state: int, reached: Array, reached_from: Array, count: int) -> int:
    if reached_from[outcome] == state:
        return count
    reached_from[outcome], reached[count] = state, outcome
    return count + 1


@entry
def _evaluate(chain: Chain, values: Values, logs: bool) -> None:
    weights, probabilities = values.weights, values.probabilities
    add_terms(chain.firings, values.transitions, one(logs), values.unit, weights, logs)
    for state in range(len(chain.moves.first)):
        detours = chain.detours[chain.first_detour[state] : chain.first_detour[state + 1]]
        add_terms(detours, weights, one(logs), probabilities, weights, logs)
        total = zero(logs)
        for move in range(chain.moves.first[state], chain.moves.end[state]):
            total = plus(total, weights[move], logs)
        scale = inverse(total, logs)
        for move in range(chain.moves.first[state], chain.moves.end[state]):
            probabilities[move] = times(weights[move], scale, logs)


@entry
def _differentiate(chain: Chain, values: Values, flows: Values, logs: bool) -> None:
    weights: Flowing = values.weights, flows.weights
    probabilities: Flowing = values.probabilities, flows.probabilities
    for state in range(len(chain.moves.first) - 1, -1, -1):
        total = 0.0
        for move in range(chain.moves.first[state], chain.moves.end[state]):
            total += flows.probabilities[move]
        for move in range(chain.moves.first[state], chain.moves.end[state]):
            probability = math.exp(values.probabilities[move]) if logs else values.probabilities[move]
            flows.weights[move] = flows.probabilities[move] - probability * total
        detours = chain.detours[chain.first_detour[state] : chain.first_detour[state + 1]]
        return_flows(detours, weights, one(logs), probabilities, weights, logs)
    transitions = values.transitions, flows.transitions
    return_flows(chain.firings, transitions, one(logs), (values.unit, flows.unit), weights, logs)

"""Random traces of a net, given that its run reaches a final marking."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..compiled import Array, entry
from .elimination import END, SILENT, Chain, evaluate
from .language import TooLargeError, Trace
from .markov import Walk, first_arcs, given_goal

MAX_TRACE_LENGTH = 1_000_000
_EVENTS_AT_ONCE = 2**16


class _Choices(NamedTuple):
    initial: int
    first: Array  # int64 (states + 1)
    probability: Array  # float64 (arcs)
    label: Array  # int32 (arcs)
    target: Array  # int32 (arcs)


def sample(
    chain: Chain, log_weights: Array, activities: Sequence[str], cases: int, random: np.random.Generator
) -> list[Trace]:
    """Walks the chain, so that a silent cycle costs one step however rarely it is left."""
    choices, names = _choices(chain, log_weights), np.array([*activities, None, None], object)
    traces: list[Trace] = []
    unfinished: list[str] = []
    state = chain.initial
    while len(traces) < cases:
        draws = random.random(min(_EVENTS_AT_ONCE, 64 * (cases - len(traces)) + len(unfinished)))
        labels = np.empty(len(draws), np.int32)
        state, count = _walk(choices, state, draws, labels)
        ends = (np.flatnonzero(labels[:count] == END) + len(unfinished)).tolist()
        events = unfinished + names[labels[:count]].tolist()
        traces += [tuple(events[last + 1 : end]) for last, end in pairwise([-1, *ends])]
        unfinished = events[ends[-1] + 1 :] if ends else events
        if len(unfinished) > MAX_TRACE_LENGTH:
            raise TooLargeError(
                f"a run of the net has passed {MAX_TRACE_LENGTH:,} events; give more weight to the exits of its loops"
            )
    return traces[:cases]


def _choices(chain: Chain, log_weights: Array) -> _Choices:
    values, moves = evaluate(chain, log_weights, logs=True), chain.moves
    assert values is not None
    states = len(moves.first)
    source = np.repeat(np.arange(states), np.diff(moves.end, prepend=0))
    real = np.arange(len(source)) >= moves.first[source]
    source, target = source[real], moves.target[real]
    walk = Walk(source, target, np.exp(values.probabilities[real]), chain.initial, np.arange(states) == states - 1)
    probability = given_goal(walk)
    taken = probability > 0
    return _Choices(
        chain.initial, first_arcs(source[taken], states), probability[taken], moves.label[real][taken], target[taken]
    )


@entry
def _walk(choices: _Choices, state: int, draws: Array, labels: Array) -> tuple[int, int]:
    """Take one step a draw, starting anew after each `END`. Returns the state and the number of labels written."""
    count = 0
    for draw in draws:
        arc, last = choices.first[state], choices.first[state + 1] - 1
        while arc < last and draw >= choices.probability[arc]:
            draw -= choices.probability[arc]
            arc += 1
        state = choices.initial if choices.label[arc] == END else int(choices.target[arc])
        if choices.label[arc] != SILENT:
            labels[count] = choices.label[arc]
            count += 1
    return state, count

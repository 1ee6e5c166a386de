"""Follows a running case through a stochastic model, and says how surprising each of its steps is."""

import math
from typing import NamedTuple

import numpy as np

from .compiled import Array, Record, allocating_entry, kernel, record

END, UNKNOWN, FIRST_LABEL = 0, 1, 2
"""Columns: the end of a case, an activity that the model lacks, and then those that it has."""
NOWHERE = -1
MOST_BITS = 20.0
"""The surprise of a step that the model cannot make, and the cap on that of one it can."""

PLACE = record(state="i4", fallback="i4")


class Automaton(NamedTuple):
    following: Array  # int32 (states, columns): NOWHERE if the step cannot be made. Cases start in state 0
    chances: Array  # float32 (states, columns)
    usual: Array  # int32 (columns): the state to which the column most often leads, or NOWHERE


@kernel
def restart(place: Record) -> None:
    place.state = place.fallback = 0


@kernel
def advance(automaton: Automaton, place: Record, column: int) -> float:
    """Take a step, and return its bits.

    After a step that the model cannot make, the case has either skipped ahead to where that activity usually leads, or
    is still where it was. Its next step decides between the two.
    """
    state = place.state
    if automaton.chances[place.fallback, column] > automaton.chances[state, column]:
        state = place.fallback
    chance = automaton.chances[state, column]
    if automaton.following[state, column] != NOWHERE:
        place.state = place.fallback = automaton.following[state, column]
    elif automaton.usual[column] != NOWHERE:
        place.state = automaton.usual[column]
    return min(abs(math.log2(chance)), MOST_BITS) if chance > 0 else MOST_BITS


@allocating_entry
def surprises(automaton: Automaton, columns: Array) -> Array:
    """The bits of each step of cases that stand one after the other, each closed by END."""
    bits, place = np.empty(len(columns)), np.zeros(1, PLACE)[0]
    for step in range(len(columns)):
        bits[step] = advance(automaton, place, columns[step])
        if columns[step] == END:
            restart(place)
    return bits

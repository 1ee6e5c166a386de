"""How far the latest cases' choices stand from the earlier ones': the signal that a drift detector watches.

For each pair of activities, the share of the steps from the first that go to the second is compared between recent
cases and all since the last drift. So is how often a case has each activity, which shows a branch whose predecessor
varies. The variance is taken over cases, since the steps of one case are not independent.
"""

import math

import numpy as np

from .compiled import Array, Record, entry, kernel, mix, record

PAIRS = 1024
_BUCKETS = 4 * PAIRS
_ACTIVITIES = 4096
FADING = np.array([0.5, 0.75, 0.95])
"""What is left of the recent tallies after each block of cases: a quick memory, a middle one and a slow one."""
_SCALES = len(FADING)
_ORDINARY = 2.3  # the least distance reported, so that a process with few choices is not held to a lower bar

PAIR = record(
    first="i2",  # activity codes; 0 is the start of a case here, and its end in `second`
    second="i2",
    in_case="i4",
    steps="f8",  # sums over all cases: of its steps, of their square, and of their product with the steps from `first`
    squares="f8",
    products="f8",
    recent=("f8", _SCALES),
    distance=("f8", _SCALES),  # in standard deviations
)
ACTIVITY = record(in_case="i4", steps="f8", squares="f8", recent=("f8", _SCALES), distance=("f8", _SCALES))

TALLIES = record(
    pairs=(PAIR, PAIRS),
    activities=(ACTIVITY, _ACTIVITIES),
    buckets=("u2", _BUCKETS),  # a pair's number + 1, or 0
    known="i8",
    highest_code="i8",
    cases="f8",
    weights=("f8", _SCALES),  # of the recent cases
    squared_weights=("f8", _SCALES),
    pairs_past_cap="i8",
)


@entry
def tally_block(tallies: Array, codes: Array, start: int, stop: int) -> float:
    """Add the cases in the ring `codes` from `start` to `stop`, each closed by 0. Returns the largest distance."""
    state, mask = tallies[0], len(codes) - 1
    _fade(state)
    case = start
    for position in range(start, stop):
        if codes[position & mask] == 0:
            _tally_case(state, codes, case, position + 1)
            case = position + 1
    largest = _ORDINARY
    for number in range(state.known):
        pair, first = state.pairs[number], state.activities[state.pairs[number].first]
        largest = max(largest, _measure(state, pair, pair.products, first))
    for code in range(1, state.highest_code + 1):  # against the starts, of which each case has one
        if state.activities[code].steps:
            largest = max(
                largest, _measure(state, state.activities[code], state.activities[code].steps, state.activities[0])
            )
    return largest


@kernel
def _fade(state: Record) -> None:
    for scale in range(_SCALES):
        state.weights[scale] *= FADING[scale]
        state.squared_weights[scale] *= FADING[scale] ** 2
        for number in range(state.known):
            state.pairs[number].recent[scale] *= FADING[scale]
        for code in range(state.highest_code + 1):
            state.activities[code].recent[scale] *= FADING[scale]


@kernel
def _tally_case(state: Record, codes: Array, start: int, stop: int) -> None:
    """Three walks: count the steps, add the pairs up, add the activities up. Adding clears a count."""
    state.cases += 1
    for scale in range(_SCALES):
        state.weights[scale] += 1
        state.squared_weights[scale] += 1
    for walk in range(3):
        before = 0
        for position in range(start, stop):
            code, activity = int(codes[position & (len(codes) - 1)]), state.activities[before]
            number = _pair(state, before, code) if walk < 2 else -1
            if walk == 0:
                activity.in_case += 1
                state.highest_code = max(state.highest_code, code)
                state.pairs_past_cap += number < 0
                if number >= 0:
                    state.pairs[number].in_case += 1
            elif walk == 2:
                _add(activity)
            elif number >= 0:
                state.pairs[number].products += state.pairs[number].in_case * activity.in_case
                _add(state.pairs[number])
            before = code


@kernel
def _add(sums: Record) -> None:
    sums.steps += sums.in_case
    sums.squares += sums.in_case**2
    for scale in range(_SCALES):
        sums.recent[scale] += sums.in_case
    sums.in_case = 0


@kernel
def _pair(state: Record, first: int, second: int) -> int:
    """The pair's number, or -1 past the cap."""
    bucket = mix(first, second) % _BUCKETS
    while state.buckets[bucket]:
        pair = state.pairs[state.buckets[bucket] - 1]
        if pair.first == first and pair.second == second:
            return state.buckets[bucket] - 1
        bucket = (bucket + 1) % _BUCKETS
    if state.known == PAIRS:
        return -1
    state.pairs[state.known].first, state.pairs[state.known].second = first, second
    state.known += 1
    state.buckets[bucket] = state.known
    return state.known - 1


@kernel
def _measure(state: Record, part: Record, products: float, whole: Record) -> float:
    """Fill in how far the recent ratio of `part` to `whole` is from the usual one. Returns the largest distance."""
    share, largest = part.steps / whole.steps, 0.0
    variance = max(part.squares - 2 * share * products + share**2 * whole.squares, 0.0) / state.cases
    jump = part.squares / part.steps  # what one case can add. Bernstein's term keeps a few rare ones from an alarm
    for scale in range(_SCALES):
        surplus = abs(part.recent[scale] - share * whole.recent[scale])
        cases = state.squared_weights[scale] - state.weights[scale] ** 2 / state.cases  # recent ones are in both
        part.distance[scale] = surplus / math.sqrt(variance * max(cases, 0.0) + jump * surplus / 3 + 1e-3)
        largest = max(largest, part.distance[scale])
    return largest

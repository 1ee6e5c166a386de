"""The markings that a net can reach, and the firings between them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..compiled import Array, entry, kernel, mix
from .language import TooLargeError
from .markov import Walk, expected_visits, given_goal

if TYPE_CHECKING:
    from .net import StochasticNet

MAX_MARKINGS = 500_000
MAX_BYTES = 2**30
"""For each of the three structures: the graph, the chain without silent cycles, and the unfolding."""
SMALLER_NET = "use a net with less concurrency, such as one discovered with a higher noise threshold"

_MAX_ARCS = MAX_BYTES // 64  # an arc takes about that many bytes once it is a move of the chain
_FIRST_ROOM = 256
_ARCS_PER_MARKING = 8
_PEAKS_COMPARED = 256  # comparing with all would take quadratic time on a bounded net with very many tokens
_COMPLETE, _OUT_OF_MARKINGS, _OUT_OF_ARCS, _UNBOUNDED = range(4)


class Graph(NamedTuple):
    """Marking 0 is the initial one. Arcs are sorted by source. A transition of weight 0 has none."""

    source: Array  # int32 (arcs)
    target: Array  # int32 (arcs)
    transition: Array  # int32 (arcs)
    is_final: Array  # bool (markings): dead, and a run that ends here gives a trace
    markings: Array  # int32 (markings, places)


class Firings(NamedTuple):
    """One entry a transition, over the runs that reach a final marking."""

    per_case: Array  # the expected number of firings
    when_enabled: Array  # the share of the steps at which it is enabled that it takes; 0 if there are none


class _Rules(NamedTuple):
    """The transitions that can fire."""

    transition: Array  # int32 (rules)
    first_need: Array  # int64 (rules + 1), into `needs`
    needs: Array  # int64 (needs, 2): a place and its tokens
    change: Array  # int32 (rules, places)


class _Search(NamedTuple):
    markings: Array  # int32 (room + 1, places); the row after the last marking holds a candidate
    arcs: Array  # int32 (3, room for arcs): source, target, transition
    table: Array  # int32 (a power of 2): markings by hash, or -1
    peak: Array  # int32 (room + 1): the first marking with the most tokens on the path to this one
    lower_peak: Array  # int32 (room + 1): for a peak, the one before it on its path, or -1


def explore(net: "StochasticNet", max_markings: int = MAX_MARKINGS) -> Graph:
    """Search breadth first. Raises `TooLargeError` for a net that is unbounded or over budget."""
    rules = _rules(net)
    most = min(max_markings, MAX_BYTES // 2 // (4 * len(net.places) + 1))
    room = max(1, min(_FIRST_ROOM, most))
    arc_room = room * _ARCS_PER_MARKING
    while True:
        search = _Search(
            np.empty((room + 1, len(net.places)), np.int32),
            np.empty((3, arc_room), np.int32),
            np.full(2 << room.bit_length(), -1, np.int32),
            np.zeros(room + 1, np.int32),
            np.full(room + 1, -1, np.int32),
        )
        search.markings[0] = net.initial
        result, markings, arcs, place = _search(rules, search)
        if result == _COMPLETE:
            return _graph(net, search.markings[:markings].copy(), search.arcs[:, :arcs].copy())
        if result == _UNBOUNDED:
            raise TooLargeError(
                f'the net is unbounded: place "{net.places[place]}" can gain tokens for ever; '
                "mend the loop that feeds it, so that it also takes them away"
            )
        if result == _OUT_OF_MARKINGS and room < most:
            room = min(4 * room, most)
            arc_room = min(room * max(_ARCS_PER_MARKING, 2 * arcs // markings), _MAX_ARCS)
        elif result == _OUT_OF_ARCS and arc_room < _MAX_ARCS:
            arc_room = min(2 * arc_room, _MAX_ARCS)
        elif markings > max_markings:
            raise TooLargeError(f"the net has more than {max_markings:,} reachable markings; {SMALLER_NET}")
        else:
            raise over_budget("the net's reachability graph")


def over_budget(what: str) -> TooLargeError:
    return TooLargeError(f"{what} needs more than {MAX_BYTES / 2**20:,.0f} MiB; {SMALLER_NET}")


def arc_probabilities(graph: Graph, weights: Array) -> Array:
    """The probability of each arc, given its source. `weights` has one entry a transition."""
    weight = np.asarray(weights, np.float64)[graph.transition]
    heaviest = np.zeros(len(graph.is_final))
    np.maximum.at(heaviest, graph.source, weight)
    weight /= heaviest[graph.source]  # so that their sum cannot overflow
    return weight / np.bincount(graph.source, weight)[graph.source]


def firing_probabilities(net: "StochasticNet", max_markings: int = MAX_MARKINGS) -> Firings:
    graph, transitions = explore(net, max_markings), len(net.transitions)
    walk = Walk(graph.source, graph.target, arc_probabilities(graph, net.weights), 0, graph.is_final)
    walk = walk._replace(probability=given_goal(walk))
    visits = expected_visits(walk)[graph.source]
    per_case = np.bincount(graph.transition, visits * walk.probability, transitions).astype(np.float64)
    enabled = np.bincount(graph.transition, visits, transitions)
    return Firings(per_case, np.divide(per_case, enabled, out=np.zeros(transitions), where=enabled > 0))


def _rules(net: "StochasticNet") -> _Rules:
    firing = [index for index, transition in enumerate(net.transitions) if transition.weight > 0]
    change = np.zeros((len(firing), len(net.places)), np.int32)
    first_need, needs = [0], []
    for rule, index in enumerate(firing):
        inputs = net.transitions[index].inputs
        needs += [(place, inputs.count(place)) for place in set(inputs)]
        first_need.append(len(needs))
        for place in inputs:
            change[rule, place] -= 1
        for place in net.transitions[index].outputs:
            change[rule, place] += 1
    return _Rules(np.array(firing, np.int32), np.array(first_need), np.array(needs, np.int64).reshape(-1, 2), change)


def _graph(net: "StochasticNet", markings: Array, arcs: Array) -> Graph:
    if markings.min(initial=0) < 0:
        place = net.places[markings.min(axis=0).argmin()]
        raise TooLargeError(f'place "{place}" can hold more than {2**31 - 1:,} tokens; use lighter arcs')
    source, target, transition = arcs
    is_final = np.ones(len(markings), np.bool_)
    is_final[source] = False
    if net.final:
        accepted = set(map(tuple, net.final))
        is_final[is_final] = [tuple(marking) in accepted for marking in markings[is_final].tolist()]
    return Graph(source, target, transition, is_final, markings)


@entry
def _search(rules: _Rules, search: _Search) -> tuple[int, int, int, int]:
    """Returns why it stopped, the numbers of markings and arcs, and the place that grows, if any."""
    markings = search.markings
    source, found, arcs = 0, 1, 0
    _find_or_add(search, source)
    while source < found:
        for rule in range(len(rules.transition)):
            if not _is_enabled(rules, rule, markings[source]):
                continue
            for place in range(markings.shape[1]):
                markings[found, place] = markings[source, place] + rules.change[rule, place]
            target = _find_or_add(search, found)
            if target == found:
                growing = _growing_place(search, source, target)
                if growing >= 0:
                    return _UNBOUNDED, found, arcs, growing
                found += 1
                if found == len(markings):
                    return _OUT_OF_MARKINGS, found, arcs, -1
            if arcs == search.arcs.shape[1]:
                return _OUT_OF_ARCS, found, arcs, -1
            search.arcs[0, arcs], search.arcs[1, arcs], search.arcs[2, arcs] = source, target, rules.transition[rule]
            arcs += 1
        source += 1
    return _COMPLETE, found, arcs, -1


@kernel
def _is_enabled(rules: _Rules, rule: int, marking: Array) -> bool:
    need, end = rules.first_need[rule], rules.first_need[rule + 1]
    while need < end and marking[rules.needs[need, 0]] >= rules.needs[need, 1]:
        need += 1
    return need == end


@kernel
def _find_or_add(search: _Search, candidate: int) -> int:
    markings, code = search.markings, 0
    for place in range(markings.shape[1]):
        if markings[candidate, place]:
            code = mix(code + place, markings[candidate, place])
    while True:
        code &= len(search.table) - 1
        known = search.table[code]
        if known < 0:
            search.table[code] = candidate
            return candidate
        differences = 0
        for place in range(markings.shape[1]):
            differences |= markings[known, place] ^ markings[candidate, place]
        if not differences:
            return known
        code += 1


@kernel
def _growing_place(search: _Search, parent: int, new: int) -> int:
    """A place that the path to a new marking pumps, or -1.

    Firings that lead to a marking with no fewer tokens in any place can be repeated for ever. An endless path has
    endless peaks of the token count, and by Dickson's lemma one covers an earlier one, so only peaks are compared.
    """
    markings, peak, gain = search.markings, search.peak[parent], 0
    for place in range(markings.shape[1]):
        gain += markings[new, place] - markings[peak, place]
    search.peak[new] = new if gain > 0 else peak
    search.lower_peak[new] = peak
    for _ in range(_PEAKS_COMPARED if gain > 0 else 0):
        growing = -1
        for place in range(markings.shape[1]):
            if markings[new, place] < markings[peak, place]:
                break
            if markings[new, place] > markings[peak, place]:
                growing = place
        else:
            return growing
        peak = search.lower_peak[peak]
        if peak < 0:
            break
    return -1

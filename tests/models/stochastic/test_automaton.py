import math
import random

import numpy as np
import pytest

from foretrace.models.stochastic.automaton import compile_net
from foretrace.models.stochastic.net import StochasticNet, Transition
from foretrace.models.stochastic.refit import Current, refit, score
from foretrace.models.tracking import END, FIRST_LABEL, surprises

# Two loops on "a" that only the last activity tells apart, so each further "a" has a forward vector of its own.
AMBIGUOUS = StochasticNet(
    ("start", "left", "right", "aside", "end"),
    (
        Transition("to left", None, (0,), (1,), 2.0),
        Transition("to right", None, (0,), (2,), 1.0),
        Transition("left a", "a", (1,), (1,), 3.0),
        Transition("right a", "a", (2,), (2,), 1.0),
        Transition("out", None, (2,), (3,), 1.0),
        Transition("back", None, (3,), (2,), 1.0),
        Transition("b", "b", (1,), (4,), 1.0),
        Transition("c", "c", (3,), (4,), 2.0),
    ),
    (1, 0, 0, 0, 0),
    ((0, 0, 0, 0, 1),),
)


def bits(compiled, trace):
    columns = [FIRST_LABEL + compiled.labels.index(activity) for activity in trace]
    return surprises(compiled.automaton, np.array([*columns, END])).sum()


def test_surprises_are_the_exact_probabilities():
    traces = [("a",) * repeats + (last,) for repeats in range(8) for last in "bc"]
    expected = -AMBIGUOUS.unfold(traces).log_probabilities(AMBIGUOUS.parameters) / math.log(2)
    compiled = compile_net(AMBIGUOUS)
    assert compiled.exact
    assert [bits(compiled, trace) for trace in traces] == pytest.approx(expected, abs=1e-5)


def test_past_the_budget_the_likeliest_prefixes_stay_exact():
    small, full = compile_net(AMBIGUOUS, exact_states=6), compile_net(AMBIGUOUS)
    assert not small.exact
    assert len(small.automaton.following) < len(full.automaton.following)
    assert bits(small, "aab") == pytest.approx(bits(full, "aab"), abs=1e-5)
    assert bits(small, "a" * 12 + "b") == pytest.approx(bits(full, "a" * 12 + "b"), rel=0.15)


def test_a_strict_model_pays_for_the_steps_it_lacks():
    compiled = compile_net(AMBIGUOUS)
    (fitting_bits, all_fit), (other_bits, half_fit) = score(compiled, [("b",)] * 2), score(compiled, [("b",), ("z",)])
    assert (fitting_bits, all_fit) == (pytest.approx(-math.log2(2 / 3 / 4) / 2), 1)
    assert half_fit == 0.5
    assert other_bits > fitting_bits


def test_noise_is_filtered_to_stay_within_the_budget_and_the_structure_is_kept_while_it_fits():
    chance, usual = random.Random(0), "abcdefghijkl"
    traces = [tuple(chance.sample(usual, 12) if chance.random() < 0.03 else usual) for _ in range(1000)]
    best, searched = refit(traces[:800], traces[800:], None, rediscover=False)
    assert searched
    assert best.noise > 0
    assert best.fitting > 0.9
    assert not refit(traces[:800], traces[800:], Current(best.net, best.noise, best.bits), rediscover=False)[1]


def test_a_process_that_is_too_concurrent_for_any_mined_net_gets_a_directly_follows_net():
    chance = random.Random(0)
    traces = [tuple(chance.sample("abcdefghijkl", 12)) for _ in range(500)]
    best, _ = refit(traces[:400], traces[400:], None, rediscover=False)
    assert (best.noise, best.fitting) == (None, 1)

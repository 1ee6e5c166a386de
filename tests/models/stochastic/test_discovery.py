import os
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrace.models.errors import InputError
from foretrace.models.stochastic.discovery import discover_net, discover_tree, net_of
from foretrace.models.stochastic.language import Language
from foretrace.models.stochastic.measures import log_probabilities
from foretrace.models.stochastic.reachability import explore
from foretrace.models.stochastic.tree import StochasticTree

SILENT = StochasticTree("leaf")


def leaf(label):
    return StochasticTree("leaf", label=label)


def node(operator, *children, p=()):
    return StochasticTree(operator, tuple(leaf(each) if isinstance(each, str) else each for each in children), p)


@pytest.mark.parametrize(
    ("traces", "tree"),
    [
        ([""], SILENT),
        (["a", ""], node("choice", SILENT, "a")),
        (["abcd", "acbd", "aed"], node("sequence", "a", node("choice", node("parallel", "b", "c"), "e"), "d")),
        (["a", "aba", "acaba"], node("loop", "a", node("choice", "b", "c"))),
        ([("", "tau", "->( 'x' )\n", "0")], node("sequence", "", "tau", "->( 'x' )\n", "0")),
    ],
)
def test_the_mined_tree(traces, tree, capfd):
    assert discover_tree(Language.of(traces)) == tree
    assert capfd.readouterr() == ("", "")


def test_noise_drops_rare_behaviour_whether_weights_are_cases_or_probabilities():
    cases = Language.of(["abc"] * 99 + ["ac"])
    assert discover_tree(cases) == node("sequence", "a", node("choice", SILENT, "b"), "c")
    for language in cases, Language(cases.variants, cases.frequencies):
        assert discover_tree(language, 0.2) == node("sequence", "a", "b", "c")
    with pytest.raises(InputError, match="between 0 and 1"):
        discover_tree(cases, 20)


@given(st.lists(st.text("abcd", max_size=5), min_size=1, max_size=6))
def test_every_variant_fits_the_net_mined_without_noise(traces):
    language = Language.of(traces)
    assert np.isfinite(log_probabilities(discover_net(language), language.variants)).all()


def test_the_hash_seed_does_not_matter():
    script = """
import random
from foretrace.models.stochastic.discovery import discover_tree
from foretrace.models.stochastic.language import Language
draw = random.Random(0)
for _ in range(30):
    log = Language.of(draw.choices("abcdefghijk", k=draw.randrange(7)) for _ in range(8))
    print(discover_tree(log), discover_tree(log, 0.3))
"""
    runs = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=os.environ | {"PYTHONHASHSEED": s})
        for s in "12"
    ]
    first, second = (run.communicate()[0] for run in runs)
    assert first == second
    assert first.count(b"\n") == 30


def test_a_net_keeps_the_probabilities_of_choices_and_loops():
    loops = node("sequence", node("loop", "a", "b", p=(0.25,)), node("loop", SILENT, "c", p=(0.4,)))
    tree = node("choice", loops, node("choice", "d", SILENT, p=(0.1, 0.9)), p=(0.7, 0.3))
    found = np.exp(log_probabilities(net_of(tree), [tuple(trace) for trace in ("a", "abacc", "d", "", "acba")]))
    assert found == pytest.approx([0.7 * 0.75 * 0.6, 0.7 * 0.25 * 0.75 * 0.16 * 0.6, 0.03, 0.27, 0])


def test_a_net_has_no_silent_transition_that_decides_nothing():
    net = net_of(node("sequence", "a", node("parallel", "b", "c"), "d", node("loop", "e", "f"), "g"))
    assert [transition.label for transition in net.transitions] == list("abcdefg")
    assert (net.places[0], net.places[-1], net.initial[0], net.final[0][-1]) == ("source", "sink", 1, 1)


def test_a_loop_in_a_parallel_branch_repeats_until_the_join():
    net = net_of(node("sequence", "a", node("parallel", node("loop", "b", "c"), "d"), "e"))
    assert [transition.label for transition in net.transitions] == list("abcde")


TREES = st.recursive(
    st.sampled_from([SILENT, *map(leaf, "abc")]),
    lambda trees: st.builds(node, st.sampled_from(["sequence", "choice", "parallel", "loop"]), trees, trees),
    max_leaves=8,
)


@settings(max_examples=300)
@given(TREES)
def test_a_net_is_sound_and_has_its_trees_traces(tree):
    net, traces = net_of(tree), [trace for length in range(5) for trace in product("abc", repeat=length)]
    graph = explore(net)
    assert graph.is_final.sum() == len(graph.is_final) - len(set(graph.source)) == 1
    ours, its = log_probabilities(net, traces), log_probabilities(tree, traces)
    assert (np.isfinite(ours) == np.isfinite(its)).all()
    if "parallel" not in repr(tree):
        assert np.exp(ours) == pytest.approx(np.exp(its))

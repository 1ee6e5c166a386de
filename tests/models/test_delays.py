from collections import defaultdict

import numpy as np
import pytest

from foretrace.models import delays


@pytest.fixture
def state(blank):
    return blank(delays.delays_type(2))[0]


def feed(state, waits, predictions):
    """Labels 0 and 1 alternate. Each arrives after its own wait, or never if that is None."""
    due = defaultdict(list)
    for now in range(predictions):
        ticket, label = delays.issue(state), now % 2
        if waits[label] is not None:
            due[now + waits[label]].append((ticket, label))
        for arrival in due.pop(now, ()):
            delays.arrive(state, *arrival, 1.0)
    return delays.review(state, 2)


def test_review_equals_its_formula(state):
    alive = feed(state, (20, 100), 600)
    arrived, waiting = np.array([290, 250]), 60
    delay = arrived * [20, 100] / (arrived + delays._TRUSTED_ARRIVALS)
    share = arrived * delay**2 / (arrived @ delay**2)
    assert (state.arrived.tolist(), state.waiting) == (arrived.tolist(), waiting)
    assert alive == pytest.approx(2 * delay.max() / 600)
    assert state.share == pytest.approx(share)
    assert state.factor == pytest.approx(1 + alive * waiting * share / arrived)


def test_the_factors_restore_the_true_proportions(state):
    feed(state, (2, 700), 1000)
    assert state.arrived == pytest.approx([499, 150])
    assert state.arrived * state.factor == pytest.approx([500, 500], rel=0.02)


def test_predictions_that_will_never_be_labelled_are_written_off(state):
    assert feed(state, (2, None), 1000) < 0.01
    assert state.factor[0] == pytest.approx(1, abs=0.01)


def test_without_labels_nothing_is_corrected(state):
    assert feed(state, (None, None), 10) == 0
    assert (state.share.tolist(), state.factor.tolist()) == ([0, 0], [1, 1])

import math
from collections import Counter, defaultdict

import numpy as np
import pytest

from foretrace.models import medians, timing
from foretrace.models.timing import CONTEXTS, KEPT_PREFIXES, NEXT, REMAINING


def binned_median(pairs):
    """The mean of the values that share a bin with the weighted median."""
    values, weights = np.array(sorted(pairs)).T
    bins = np.minimum((values * medians._BINS_PER_UNIT).astype(int), medians.BINS - 1)
    middle = bins == bins[np.searchsorted(2 * weights.cumsum(), weights.sum())]
    return np.average(values[middle], weights=weights[middle])


@pytest.fixture
def model(blank):
    return timing.Timing(blank(timing.WEIGHTS), blank(medians.MEDIAN, (4, 2)))


@pytest.mark.parametrize("order", [list, sorted, lambda values: sorted(values, reverse=True)])
def test_the_running_median_equals_the_binned_median_in_any_order(blank, order):
    random, median, pairs = np.random.default_rng(0), blank(medians.MEDIAN)[0], []
    for value in order([0.0, 40.0, *random.uniform(0, 20, 150)]):
        pairs.append((value, float(random.integers(1, 5))))
        medians.observe(median, *pairs[-1])
        assert medians.value(median) == pytest.approx(binned_median(pairs), abs=1e-4)


def test_the_running_median_forgets_the_distant_past(blank):
    median = blank(medians.MEDIAN)[0]
    for value in [3.0] * 200 + [9.0] * 20:
        medians.observe(median, value, medians._MEMORY / 10)
        assert median.total <= medians._MEMORY
    assert medians.value(median) == pytest.approx(9)


@pytest.mark.parametrize(("target", "size"), [(NEXT, timing._STEP_NEXT), (REMAINING, timing._STEP_REMAINING)])
def test_forecasts_equal_a_median_plus_a_median_regression(blank, model, target, size):
    def score():
        return binned_median(seen[activity] or seen[0]) + sum(weights[cell] for cell in cells)

    random, prefix = np.random.default_rng(0), blank(timing.PREFIX)[0]
    seen, weights, labels = defaultdict(list), defaultdict(float), Counter()
    for _ in range(150):
        prefix.activity = activity = int(random.integers(1, 4))
        prefix.cells = cells = (3 * np.arange(CONTEXTS) + random.integers(3, size=CONTEXTS)).tolist()
        expected = math.expm1(np.clip(score(), 0, max(seen[0])[0])) if seen[0] else math.nan
        assert timing.predict(model, target, prefix) == pytest.approx(expected, rel=1e-3, abs=1e-3, nan_ok=True)

        seconds, weight = random.lognormal(2 * activity + cells[0], 1), float(random.integers(1, 3))
        timing.learn(model, target, prefix, seconds, weight)
        for key in (0, activity):
            seen[key].append((math.log1p(seconds), weight))
        step = np.clip((math.log1p(seconds) - score()) / 4, -weight * size, weight * size)
        for cell in cells:
            weights[cell] += step / math.sqrt(1 + labels[cell] + labels[cell] ** 2 / timing._SETTLING)
            labels[cell] += 1
    assert math.isnan(timing.predict(model, 1 - target, prefix))


def test_each_prefix_is_equally_likely_to_be_kept(blank):
    pending, kept, cases, length = blank(timing.PENDING)[0], Counter(), 600, 10
    for case in range(cases):
        for position in range(1, length + 1):
            timing.remember(pending, position, position, case)
        kept.update(pending.elapsed.tolist())
    assert [count / cases for count in kept.values()] == pytest.approx([KEPT_PREFIXES / length] * length, abs=0.06)


def test_a_settled_case_teaches_each_kept_prefix_its_remaining_time(blank, model):
    pending = blank(timing.PENDING)[0]
    for position, elapsed in [(1, 0.0), (2, 900.0)]:
        pending.latest.activity = position
        timing.remember(pending, position, elapsed, 1)
    timing.settle(model, pending, 2, 1000.0)
    assert [timing.predict(model, REMAINING, each) for each in pending.kept[:2]] == pytest.approx([1000, 100], rel=1e-4)

import numba
import numpy as np
import pytest

from foretrace.models import quantiles
from foretrace.models.quantiles import BINS, QUANTILES, SAMPLE


@numba.njit
def bins_of(values):
    state, bins = np.zeros(1, QUANTILES), np.zeros(len(values), np.int64)
    for row in range(len(values)):
        quantiles.observe(state[0], values[row])
        bins[row] = quantiles.bin_of(state[0], values[row])
    return bins


@pytest.fixture(params=["skewed", "tied", "rising"])
def values(request):
    random, size = np.random.default_rng(0), 2 * SAMPLE
    kinds = {"skewed": random.lognormal(0, 5, size), "tied": random.integers(3, size=size), "rising": np.arange(size)}
    return kinds[request.param].astype(np.float32)


def test_bins_follow_the_quantiles_of_the_first_values(values):
    bins = bins_of(values)
    assert set(bins) <= set(range(BINS))
    for row in [*range(40), SAMPLE - 1, *range(SAMPLE, len(values), 7)]:
        sample = np.sort(values[: min(row + 1, SAMPLE)])
        edges = sample[(quantiles._LEVELS * len(sample)).astype(int)]
        assert bins[row] == (edges.searchsorted(values[row]) + edges.searchsorted(values[row], "right")) // 2


def test_the_unit_makes_no_difference(values):
    assert bins_of(values * 1024).tolist() == bins_of(values).tolist()


def test_a_constant_is_in_the_middle_bin():
    assert set(bins_of(np.full(50, -3, np.float32))) == {BINS // 2}

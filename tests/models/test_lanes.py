import numba
import numpy as np
import pytest

from foretrace.models.compiled import uniform
from foretrace.models.lanes import WIDTH, lane_numbers, load, spread, store, total


@numba.njit
def every_operation(values, out):
    left, right = load(values, 1), load(values, 1 + WIDTH)  # not aligned
    results = (
        *(left + right, left - right, left * right, left / right, left < right, left == right),
        *(2 - left, left / 4, 3 * left, left < 0.5, spread(7), lane_numbers(8)),
    )
    for row in range(len(results)):
        store(out, row * WIDTH, results[row])
    return total(left)


def test_lanes_compute_what_numpy_does():
    values = np.random.default_rng(0).normal(size=1 + 2 * WIDTH).astype(np.float32)
    left, right = values[1 : 1 + WIDTH], values[1 + WIDTH :]
    right[2], right[5] = left[2], np.nan
    expected = [left + right, left - right, left * right, left / right, left < right, left == right]
    expected += [2 - left, left / 4, 3 * left, left < 0.5, np.full(WIDTH, 7), 8 + np.arange(WIDTH)]
    out = np.full((len(expected) + 1) * WIDTH, -1, np.float32)
    assert every_operation(values, out) == pytest.approx(left.sum(), abs=1e-6)
    np.testing.assert_array_equal(out.reshape(-1, WIDTH), [*expected, np.full(WIDTH, -1)])


def test_uniform_is_even_and_unrelated_between_neighbours():
    with np.errstate(over="ignore"):
        draws = np.array([[uniform(first, second) for second in range(70)] for first in range(70)])
    assert np.histogram(draws, 5, (0, 1))[0] / draws.size == pytest.approx([0.2] * 5, abs=0.02)
    assert abs(np.corrcoef(draws[1:].ravel(), draws[:-1].ravel())[0, 1]) < 0.05
    assert abs(np.corrcoef(draws[:, 1:].ravel(), draws[:, :-1].ravel())[0, 1]) < 0.05

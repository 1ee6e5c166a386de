import random

import numpy as np
import pytest

from foretrace.engine.drift import BLOCK, new_detector
from foretrace.models import divergence


def case(chance, branch):
    """Concurrency, a loop, the branch, and now and then a long repetition."""
    codes = [1, *chance.sample([5, 6, 7, 8], 4)]
    while chance.random() < 0.6:
        codes += [9, chance.choice([10, 11, 12, 13])]
    codes += [14, 2 if chance.random() < branch else 3]
    return [*codes, *[15] * (chance.randint(1, 60) if chance.random() < 0.002 else 0), 4, 0]


def tally(tallies, codes):
    return divergence.tally_block(tallies, np.resize(np.array(codes, np.int16), 4096), 0, len(codes))


def alarms(seed, cases, change):
    chance, tallies, detector = random.Random(seed), np.zeros(1, divergence.TALLIES), new_detector()
    for start in range(0, cases, BLOCK):
        numbers = range(start, start + BLOCK)
        detector.update(tally(tallies, [code for n in numbers for code in case(chance, 0.3 if n < change else 0.6)]))
        if detector.drift_detected:
            yield start + BLOCK


@pytest.mark.parametrize("seed", range(5))
def test_a_branch_that_moves_is_reported_within_300_cases(seed):
    change = 1000 + 417 * seed
    assert change < next(alarms(seed, change + 400, change)) <= change + 300


def test_a_stationary_stream_raises_at_most_one_drift():
    assert len(list(alarms(0, 100_000, change=100_000))) <= 1


def test_the_sums_are_over_cases():
    tallies = np.zeros(1, divergence.TALLIES)
    tally(tallies, [1, 1, 1, 2, 0, 1, 2, 0])
    pairs = tallies["pairs"][0, : tallies["known"][0]]
    assert pairs[["first", "second", "steps", "squares", "products"]].tolist() == [
        (0, 1, 2, 2, 2),
        (1, 1, 2, 4, 6),
        (1, 2, 2, 2, 4),
        (2, 0, 2, 2, 2),
    ]


def test_pairs_past_the_cap_are_counted():
    tallies = np.zeros(1, divergence.TALLIES)
    tally(tallies, [*range(1, divergence.PAIRS + 10), 0])
    assert tallies["pairs_past_cap"] == 10

from collections import Counter, defaultdict
from statistics import median

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretrace.replay.baselines import counting_baseline, median_baseline


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abcde")), min_size=1, max_size=60))
def test_counting_agrees_with_a_plain_test_then_train_loop(events):
    next_row, expected = [None] * len(events), {}
    counts, alphabet, waiting = defaultdict(Counter), [], {}
    for row, (case, activity) in enumerate(events):
        if activity not in alphabet:
            alphabet.append(activity)
        if case in waiting:
            asked, last, seen, size = waiting[case]
            ranking = sorted(seen, key=lambda other: (-seen[other], alphabet.index(other)))
            rank = ranking.index(activity) if activity in ranking else -1
            expected[asked] = (rank, (seen[activity] + 1 / (size + 1)) / (seen.total() + 1))
            next_row[asked] = row
            counts[last][activity] += 1
        waiting[case] = (row, activity, counts[activity].copy(), len(alphabet))

    ranks, probabilities = counting_baseline(pl.Series([a for _, a in events]), pl.Series(next_row, dtype=pl.UInt32))
    for row, figures in expected.items():
        assert (ranks[row], probabilities[row]) == pytest.approx(figures)


@given(st.lists(st.none() | st.tuples(st.integers(0, 99), st.integers(1, 9)), min_size=1, max_size=40))
def test_the_median_sees_only_what_is_known(rows):
    values = [row and float(row[0]) for row in rows]
    known_from = [row and place + row[1] for place, row in enumerate(rows)]
    pasts = [
        [value for value, known in zip(values, known_from, strict=True) if known and known <= now]
        for now in range(len(rows))
    ]
    medians = median_baseline(pl.Series(values, dtype=pl.Float64), pl.Series(known_from, dtype=pl.UInt32))
    assert medians.to_list() == [median(past) if past else None for past in pasts]

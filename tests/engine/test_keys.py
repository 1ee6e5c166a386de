from random import Random

import numpy as np
import polars as pl
import pytest

from foretrace.engine import keys
from foretrace.engine.keys import NO_KEY, factorize, index_of, key_of, keys_of, place_of


def test_a_column_has_the_keys_of_its_texts():
    texts = ["a", None, "", "ñ🙂", "a", "12345678", "123456789", "\0a"]
    assert keys_of(pl.Series(texts)).tolist() == [key_of(text.encode()) if text else NO_KEY for text in texts]
    assert keys_of(pl.Series([None], dtype=pl.String)).tolist() == [NO_KEY]


def test_similar_ids_get_distinct_keys_that_spread_over_the_buckets():
    found = keys_of(
        pl.Series([f"{stem}{number}" for stem in ("", "case-", "patient/2026/") for number in range(40_000)])
    )
    assert len(np.unique(found)) == len(found)
    assert found.min() > 0
    assert np.bincount(found % 1024).var() < 1.3 * len(found) / 1024


@pytest.mark.parametrize("seed", range(3))
def test_the_index_acts_like_a_dict_although_keys_collide_and_wrap_around(seed):
    random, index, places = Random(seed), index_of(np.zeros(12, np.int64)), {}
    size = len(index.buckets)
    candidates = [size * lap + home for lap in range(1, 6) for home in (0, 1, 3, size - 2, size - 1)]
    for _ in range(500):
        key, free = random.choice(candidates), set(range(12)) - set(places.values())
        if key in places:
            keys.remove(index, places.pop(key))
        elif free:
            places[key] = min(free)
            keys.insert(index, key, places[key])
        assert [place_of(index, key) for key in candidates] == [places.get(key, -1) for key in candidates]
        assert np.count_nonzero(index.buckets) == len(places)
    rebuilt = index_of(index.keys)
    assert {key: place_of(rebuilt, key) for key in places} == places


def test_factorize_numbers_values_as_they_first_appear():
    numbers, first_rows = factorize(pl.Series(["z", None, "z", "", None, "", "a"]))
    assert (numbers.tolist(), first_rows.tolist()) == ([0, 1, 0, 2, 1, 2, 3], [0, 1, 3, 6])

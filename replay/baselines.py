"""What one could predict with no model. Like the engine, each baseline sees only the past."""

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray


def counting_baseline(activity: pl.Series, next_row: pl.Series) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Predict each case's next activity from counts of what has followed its last one.

    `next_row` is the place in the stream of each event's successor in its case. Returns, for each event, the rank from
    0 of the true next activity (-1 if it has never followed, or there is none) and the probability given to it.
    """
    # Numbered by first appearance, so that neither a tie nor the alphabet's size depends on later events.
    alphabet = activity.unique(maintain_order=True)
    codes = activity.cast(pl.Enum(alphabet)).to_physical().to_numpy().astype(np.int64)
    successor = next_row.cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    keys = codes * len(alphabet) + codes[successor]
    pairs = pl.Series(keys[successor >= 0]).unique().sort().to_numpy()
    starts = np.searchsorted(pairs, np.arange(len(alphabet) + 1) * len(alphabet))
    return _test_then_count(codes, successor, np.searchsorted(pairs, keys), starts)


@njit(cache=True)
def _test_then_count(
    codes: NDArray[np.int64], successor: NDArray[np.int64], pair: NDArray[np.int64], starts: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """`pair[row]` indexes (activity, next activity); the pairs of activity `a` are `starts[a]` to `starts[a + 1]`."""
    counts = np.zeros(starts[-1], np.int64)
    revealed = np.full(len(codes), -1, np.int64)
    rank = np.full(len(codes), -1, np.int64)
    probability = np.zeros(len(codes), np.float64)
    alphabet = 0
    for row in range(len(codes)):
        alphabet = max(alphabet, codes[row] + 1)
        if revealed[row] >= 0:
            counts[revealed[row]] += 1
        if successor[row] < 0:
            continue
        true = pair[row]
        revealed[successor[row]] = true
        total = ahead = 0
        for other in range(starts[codes[row]], starts[codes[row] + 1]):
            total += counts[other]
            ahead += counts[other] > counts[true] or (counts[other] == counts[true] and other < true)
        if counts[true] > 0:
            rank[row] = ahead
        # One imaginary count, spread over the activities so far and an unseen one, keeps the log-loss finite.
        probability[row] = (counts[true] + 1 / (alphabet + 1)) / (total + 1)
    return rank, probability


def median_baseline(value: pl.Series, known_from: pl.Series) -> pl.Series:
    """For each row, the median of the values known by then: `value[i]` is known from row `known_from[i]` on."""
    known = pl.DataFrame({"value": value, "row": known_from}).drop_nulls().sort("row")
    medians = known["value"].rolling_median(max(known.height, 1), min_samples=1)
    so_far = np.bincount(known["row"].to_numpy(), minlength=len(value))[: len(value)].cumsum()
    return pl.concat([pl.Series([None], dtype=medians.dtype), medians]).gather(so_far)

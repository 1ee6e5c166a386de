"""A running median of log(1 + seconds), in constant time and space, whatever the order of the values."""

from .compiled import Record, kernel, record

BINS = 96
_BINS_PER_UNIT = 4.5  # a quarter apart, up to fifty years
_MEMORY = 1e6  # the histogram is halved at this weight, well before float32 stops adding ones

MEDIAN = record(
    middle="i4",  # the bin that holds the median
    below="f8",
    total="f8",
    bins=("f4", (BINS, 2)),  # weight, and mean value
)


@kernel
def value(median: Record) -> float:
    """The mean of the middle bin, so that a fixed wait such as 60 days comes out exactly."""
    return median.bins[median.middle, 1]


@kernel
def observe(median: Record, log_seconds: float, weight: float) -> None:
    place = max(min(int(log_seconds * _BINS_PER_UNIT), BINS - 1), 0)
    median.bins[place, 0] += weight
    median.bins[place, 1] += weight * (log_seconds - median.bins[place, 1]) / median.bins[place, 0]
    median.total += weight
    median.below += weight * (place < median.middle)
    while median.middle > 0 and 2 * median.below >= median.total:
        median.middle -= 1
        median.below -= median.bins[median.middle, 0]
    while median.middle < BINS - 1 and 2 * (median.below + median.bins[median.middle, 0]) < median.total:
        median.below += median.bins[median.middle, 0]
        median.middle += 1
    if median.total > _MEMORY:
        median.total = median.below = 0
        for place in range(BINS):
            median.bins[place, 0] /= 2
            median.total += median.bins[place, 0]
            median.below += median.bins[place, 0] * (place < median.middle)

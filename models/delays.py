"""Corrects for labels that have not arrived yet.

A fine is paid within days or sent for collection after two years, so the labels seen so far overstate payment. The
predictions that still wait for a label are shared among the labels, mostly to those known to come late.
"""

import numpy as np

from .compiled import Array, Record, kernel, record

# A label needs about this many arrivals before its mean delay is believed.
_TRUSTED_ARRIVALS = 10.0
_LARGEST_FACTOR = 50.0


def delays_type(labels: int) -> np.dtype[np.void]:
    """Delays are counted in predictions made meanwhile, so they need no unit of time."""
    return record(
        issued="i8",
        waiting="f8",
        arrived=("f8", labels),
        waited=("f8", labels),
        share=("f4", labels),  # of the waiting predictions, expected to get each label
        factor=("f4", labels),  # by which each label is rarer among the arrived than among all
    )


@kernel
def issue(delays: Record) -> int:
    """Note a prediction, and return the ticket that its label will hand in."""
    delays.issued += 1
    delays.waiting += 1
    return delays.issued


@kernel
def arrive(delays: Record, ticket: int, label: int, weight: float) -> None:
    delays.waiting -= weight
    delays.arrived[label] += weight
    delays.waited[label] += weight * (delays.issued - ticket)


@kernel
def review(delays: Record, labels: int) -> float:
    """Bring `share` and `factor` up to date, and return the part of the waiting predictions that may yet be labelled.

    That part is small once the stream is far older than any delay: such cases have ended without a word.
    """
    share: Array = delays.share
    mass, longest = 0.0, 0.0
    for label in range(labels):
        delay = delays.waited[label] / (delays.arrived[label] + _TRUSTED_ARRIVALS)
        longest = max(longest, delay)
        # Squared: a late label waits longer, and a prediction that has waited long is likelier to get a late one.
        share[label] = delay * delay + 1e-9
        mass += delays.arrived[label] * share[label]
    alive = min(1.0, 2 * longest / max(delays.issued, 1))
    for label in range(labels):
        each = share[label] / max(mass, 1e-9)
        delays.factor[label] = min(_LARGEST_FACTOR, 1 + alive * delays.waiting * each)
        share[label] = delays.arrived[label] * each
    return alive

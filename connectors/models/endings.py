"""Where a net's runs can end, for the formats that name no final marking."""

import numpy as np

from ...models.stochastic.net import Marking, StochasticNet
from ...models.stochastic.reachability import explore


def dead_markings(net: StochasticNet) -> list[Marking]:
    """Raises `TooLargeError` for a net that is unbounded or over budget."""
    graph = explore(net)
    return [tuple(marking) for marking in np.delete(graph.markings, graph.source, axis=0).tolist()]

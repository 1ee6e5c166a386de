"""Stochastic process trees."""

from typing import Literal

import msgspec

Operator = Literal["leaf", "sequence", "choice", "parallel", "loop"]


class StochasticTree(msgspec.Struct, frozen=True, omit_defaults=True):
    """A leaf has a `label`, or is silent. A loop's children are its body and its redo part.

    `probabilities` has one entry a child under a choice or a parallel node, and P(redo) alone under a loop. Left
    empty, all are even.
    """

    operator: Operator
    children: tuple["StochasticTree", ...] = ()
    probabilities: tuple[float, ...] = ()
    label: str | None = None

"""Stochastic workflow nets. An enabled transition fires with its weight over the sum of the enabled weights."""

import msgspec

Marking = tuple[int, ...]
"""Tokens in each place."""


class Transition(msgspec.Struct, frozen=True):
    name: str
    label: str | None  # None if silent
    inputs: tuple[int, ...]  # places; one that is listed twice gives two tokens
    outputs: tuple[int, ...]
    weight: float = 1.0


class StochasticNet(msgspec.Struct, frozen=True):
    """A run ends in a dead marking. It gives a trace if that is one of `final`, or if `final` is empty."""

    places: tuple[str, ...]
    transitions: tuple[Transition, ...]
    initial: Marking
    final: tuple[Marking, ...] = ()

"""Removes the silent transitions that decide nothing, which translations from trees and diagrams leave behind."""

from collections.abc import Iterable
from dataclasses import dataclass

from .net import StochasticNet, Transition

SOURCE, SINK = 0, 1


@dataclass(eq=False)
class Step:
    """A transition under construction. Places are any numbers from 0 up."""

    label: str | None
    inputs: list[int]
    outputs: list[int]
    weight: float = 1.0


def reduced_net(given: Iterable[Step]) -> StochasticNet:
    """The net that runs from SOURCE to SINK, by the fusions of Murata. The steps, which must be free-choice, change.

    The traces stay the same, and so do their probabilities unless there is concurrency.
    """
    steps = list(given)
    for step in [step for step in steps if step.label is None]:
        if set(step.inputs).isdisjoint(step.outputs) and (_fuse_backwards(step, steps) or _fuse_forwards(step, steps)):
            steps.remove(step)
    inner = dict.fromkeys(place for step in steps for place in step.inputs + step.outputs if place > SINK)
    numbers = {place: number for number, place in enumerate([SOURCE, *inner, SINK])}
    transitions = tuple(
        Transition(
            f"t{number}",
            step.label,
            tuple(numbers[place] for place in step.inputs),
            tuple(numbers[place] for place in step.outputs),
            step.weight,
        )
        for number, step in enumerate(steps)
    )
    empty = (0,) * (len(inner) + 1)
    places = ("source", *(f"p{numbers[place]}" for place in inner), "sink")
    return StochasticNet(places, transitions, (1, *empty), ((*empty, 1),))


def _fuse_backwards(silent: Step, steps: list[Step]) -> bool:
    """If nothing else can take the token of its one input place, whatever fills that place does its work too."""
    place = silent.inputs[0]
    if silent.inputs != [place] or place == SOURCE or any(place in s.inputs for s in steps if s is not silent):
        return False
    for step in steps:
        if place in step.outputs:
            step.outputs = [new for old in step.outputs for new in (silent.outputs if old == place else [old])]
    return True


def _fuse_forwards(silent: Step, steps: list[Step]) -> bool:
    """If nothing else fills its one output place, the steps that choose there can share its inputs and its weight."""
    place = silent.outputs[0]
    if silent.outputs != [place] or place == SINK or any(place in s.outputs for s in steps if s is not silent):
        return False
    followers = [step for step in steps if place in step.inputs]
    total = sum(step.weight for step in followers)
    if not total or any(step.inputs != [place] for step in followers):
        return False
    for step in followers:
        step.inputs, step.weight = list(silent.inputs), step.weight * silent.weight / total
    return True

"""Reads the control flow of a BPMN 2.0 process as a net with even weights.

pm4py's conversion drops the elements that it does not know, makes a choice of a task's several outgoing flows, and
names transitions at random.
"""

from itertools import count
from pathlib import Path

from ...models.errors import InputError
from ...models.stochastic.language import TooLargeError
from ...models.stochastic.net import StochasticNet
from ...models.stochastic.reduction import SINK, SOURCE, Step, reduced_net
from .endings import dead_markings
from .xml_tree import Element, by_id, read_xml

_CHOICES = {"exclusiveGateway", "eventBasedGateway"}
_SILENT = _CHOICES | {"parallelGateway", "startEvent", "endEvent", "intermediateCatchEvent", "intermediateThrowEvent"}
_UNSUPPORTED = {"inclusiveGateway", "complexGateway", "boundaryEvent", "transaction", "adHocSubProcess"}
_UNSUPPORTED |= {"standardLoopCharacteristics", "multiInstanceLoopCharacteristics", "linkEventDefinition"}
_UNSUPPORTED |= {"terminateEventDefinition"}
MAX_FLOWS = 2_000  # the reduction takes quadratic time


def read_bpmn(path: Path) -> StochasticNet:
    processes = [process for process in read_xml(path, "definitions").all("process") if process.first("sequenceFlow")]
    if len(processes) != 1:
        raise InputError(f"{path.name}: there must be one process with sequence flows in it, not {len(processes)}")
    process = processes[0]
    for element in process.descendants():
        if element.tag in _UNSUPPORTED or (element.tag == "subProcess" and element.first("sequenceFlow")):
            raise InputError(
                f"{element.where}: <{element.tag}> is not supported. "
                "Use tasks, plain events, and exclusive and parallel gateways"
            )
    nodes = by_id([child for child in process.children if child.tag in _SILENT or _is_activity(child)])
    flows = process.all("sequenceFlow")
    if len(flows) > MAX_FLOWS:
        raise InputError(f"{path.name}: more than {MAX_FLOWS:,} sequence flows, which is the limit")
    if not process.first("startEvent"):
        raise InputError(f"{process.where}: the process needs a start event")

    places = count(SINK + 1)
    incoming: dict[str, list[int]] = {name: [SOURCE] * (node.tag == "startEvent") for name, node in nodes.items()}
    outgoing: dict[str, list[int]] = {name: [] for name in nodes}
    for flow, place in zip(flows, places, strict=False):
        for side, ends in (("sourceRef", outgoing), ("targetRef", incoming)):
            if (name := flow.required(side)) not in nodes:
                raise InputError(f'{flow.where}: "{name}" is not a task, event or gateway of this process')
            ends[name].append(place)
    conditional = {flow.required("sourceRef") for flow in flows if flow.first("conditionExpression")}

    steps: list[Step] = []
    for name, node in nodes.items():
        if not incoming[name]:
            raise InputError(f"{node.where}: no sequence flow leads to this <{node.tag}>")
        if name in conditional and len(outgoing[name]) > 1 and not node.tag.endswith("Gateway"):
            raise InputError(f"{node.where}: conditions on the flows that leave it need an exclusive gateway")
        before, after, onwards = next(places), next(places), outgoing[name] or [SINK]
        joins = [incoming[name]] if node.tag == "parallelGateway" else [[place] for place in incoming[name]]
        splits = [[place] for place in onwards] if node.tag in _CHOICES else [onwards]
        steps += [Step(None, inputs, [before]) for inputs in joins]
        steps.append(Step(node.attributes.get("name") or None if _is_activity(node) else None, [before], [after]))
        steps += [Step(None, [after], outputs) for outputs in splits]
    net = reduced_net(steps)
    # Parallel branches need not join before they end, and then each leaves a token in the sink.
    try:
        final = tuple(sorted(marking for marking in dead_markings(net) if not any(marking[:-1])))
    except TooLargeError as error:
        raise TooLargeError(f"{path.name}: {error}") from None
    return StochasticNet(net.places, net.transitions, net.initial, final or net.final)


def _is_activity(element: Element) -> bool:
    return element.tag in ("task", "callActivity", "subProcess") or element.tag.endswith("Task")

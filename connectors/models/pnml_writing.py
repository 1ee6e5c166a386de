"""Writes PNML, with weights and silent transitions marked where ProM and pm4py look for them."""

import re
import uuid
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ...models.errors import InputError
from ...models.stochastic.net import StochasticNet, Transition
from .numbers import quoted
from .pnml import INVISIBLE, OUR_TOOL, WEIGHTS_TOOL
from .xml_tree import NOT_XML

_CORE_MODEL = "http://www.pnml.org/version-2009/grammar/pnmlcoremodel"
_XML_ID = re.compile(r"[^\W\d][\w.-]*")


def pnml_text(net: StochasticNet) -> str:
    places, names = _ids(net)
    root = Element("pnml")
    top = SubElement(root, "net", id="foretrace.net", type=_CORE_MODEL)
    page = SubElement(top, "page", id="foretrace.page")
    for name, tokens in zip(places, net.initial, strict=True):
        place = SubElement(page, "place", id=name)
        _text(SubElement(place, "name"), name)
        if tokens:
            _text(SubElement(place, "initialMarking"), tokens)
    arcs: list[tuple[str, str, int]] = []
    for name, transition in zip(names, net.transitions, strict=True):
        _transition(page, name, transition)
        arcs += [(places[place], name, tokens) for place, tokens in Counter(transition.inputs).items()]
        arcs += [(name, places[place], tokens) for place, tokens in Counter(transition.outputs).items()]
    for number, (source, target, tokens) in enumerate(arcs):
        arc = SubElement(page, "arc", id=f"foretrace.arc{number}", source=source, target=target)
        if tokens > 1:
            _text(SubElement(arc, "inscription"), tokens)
    if net.final:
        markings = SubElement(top, "finalmarkings")
        for marking in net.final:
            listed = SubElement(markings, "marking")
            for name, tokens in zip(places, marking, strict=True):
                if tokens:
                    _text(SubElement(listed, "place", idref=name), tokens)
    SubElement(top, "toolspecific", tool=OUR_TOOL, version="1")  # tells our reader to infer no final marking
    indent(root)
    # A parser would turn a bare carriage return into a line feed.
    return tostring(root, "utf-8", xml_declaration=True).decode().replace("\r", "&#13;") + "\n"


def _ids(net: StochasticNet) -> tuple[list[str], list[str]]:
    """The net's own names, if they can serve."""
    places, transitions = list(net.places), [transition.name for transition in net.transitions]
    names = places + transitions
    if len(set(names)) == len(names) and all(map(_XML_ID.fullmatch, names)):
        return places, transitions
    return [f"p{number}" for number in range(len(places))], [f"t{number}" for number in range(len(transitions))]


def _text(parent: Element, value: object) -> None:
    SubElement(parent, "text").text = str(value)


def _transition(page: Element, name: str, transition: Transition) -> None:
    label = transition.label
    if label is not None and NOT_XML.search(label):
        raise InputError(f"XML cannot hold the control character in the activity {quoted(label)}. Write .slpn")
    element = SubElement(page, "transition", id=name)
    _text(SubElement(element, "name"), name if label is None else label)
    tool = SubElement(element, "toolspecific", tool=WEIGHTS_TOOL, version="0.2")
    for key, value in (
        ("distributionType", "IMMEDIATE"),
        ("priority", "1"),
        ("invisible", "true" if label is None else "false"),
        ("weight", repr(float(transition.weight))),
    ):
        SubElement(tool, "property", key=key).text = value
    if label is None:
        node = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
        SubElement(element, "toolspecific", tool="ProM", version="6.4", activity=INVISIBLE, localNodeID=node)

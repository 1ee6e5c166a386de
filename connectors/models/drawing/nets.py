"""A net, with each transition's probability, and arcs as thick as their traffic."""

import math
from collections import Counter

from ....models.errors import InputError
from ....models.stochastic.language import TooLargeError
from ....models.stochastic.net import StochasticNet
from ....models.stochastic.reachability import firing_probabilities
from .layout import Arc, Point, Route, layered
from .svg import ACCENT, INK, LINE, MUTED, box, card, document, element, hinted, percent, text, text_width

MAX_ARCS = 1_500  # the layout's time grows faster than the net
_PLACE, _SILENT_HEIGHT, _SILENT_SIZE = 20, 18, 10.5
_LEGEND = (
    "%: the probability of firing when enabled. ×: firings in an average case. Grey transitions are silent, "
    "and thick arcs are taken often."
)
_WEIGHTS_LEGEND = "The numbers are weights, as the net is too large or no run ends. Grey transitions are silent."


def draw_net(net: StochasticNet) -> str:
    flows = _flows(net)
    if len(flows) > MAX_ARCS:
        raise TooLargeError(f"the net has {len(flows):,} arcs, and at most {MAX_ARCS:,} can be drawn")
    labels = [transition.label for transition in net.transitions]
    try:
        firings, chances = (values.tolist() for values in firing_probabilities(net))
        captions, legend = list(map(_caption, labels, chances, firings)), _LEGEND
        notes = [f"{times:.3g} firings a case, " for times in firings]
    except InputError:  # too large, or no run ends
        firings, notes = [0.0] * len(net.transitions), [""] * len(net.transitions)
        captions, legend = [f"{transition.weight:.3g}" for transition in net.transitions], _WEIGHTS_LEGEND

    cards = [None if label is None else card(label, caption) for label, caption in zip(labels, captions, strict=True)]
    sizes: list[Point] = [(_PLACE, _PLACE)] * len(net.places)
    for each, caption in zip(cards, captions, strict=True):
        sizes.append((each.width, each.height) if each else (text_width(caption, _SILENT_SIZE) + 12, _SILENT_HEIGHT))
    # Nodes are the places and then the transitions, so the greater end of an arc is its transition.
    traffic = [min(1.0, firings[max(ends) - len(net.places)]) for ends in flows]
    layout = layered(sizes, [Arc(*ends, 1 + round(4 * share)) for ends, share in zip(flows, traffic, strict=True)])

    parts = [_arc(*arc) for arc in zip(layout.routes, traffic, flows.values(), strict=True)]
    parts += [_place(net, place, *layout.centres[place]) for place in range(len(net.places))]
    for number, transition in enumerate(net.transitions):
        node, activity = len(net.places) + number, cards[number]
        x, y = layout.centres[node]
        hint = f"{transition.label if activity else 'Silent'}: {notes[number]}weight {transition.weight:.3g}"
        if activity:
            parts.append(activity.at(x, y, hint))
        else:
            caption = text(x, y, captions[number], _SILENT_SIZE, fill="#fff", font_weight=600)
            parts.append(hinted(hint, [box(x, y, *sizes[node], rx=3, fill=MUTED), caption]))
    return document(layout.width, layout.height, parts, "A stochastic Petri net", legend)


def _caption(label: str | None, chance: float, firings: float) -> str:
    """Among concurrent transitions the probability only says which goes first, so activities also get their count."""
    times = "<0.01" if 0 < firings < 0.005 else f"{firings:,.2f}".rstrip("0").rstrip(".")
    return percent(chance) if label is None else f"{percent(chance)} · {times}×"


def _flows(net: StochasticNet) -> Counter[tuple[int, int]]:
    """The tokens on each arc from node to node."""
    flows: Counter[tuple[int, int]] = Counter()
    for node, transition in enumerate(net.transitions, len(net.places)):
        flows.update((place, node) for place in transition.inputs)
        flows.update((node, place) for place in transition.outputs)
    return flows


def _arc(route: Route, traffic: float, tokens: int) -> str:
    colour, thickness = (ACCENT if traffic >= 0.25 else LINE), 0.8 + 1.8 * traffic
    start, *rest = (f"{x:.1f} {y:.1f}" for x, y in route.curve)
    line = element("path", d=f"M{start}C{' '.join(rest)}", fill="none", stroke=colour, stroke_width=thickness)
    (x, y), (tip_x, tip_y) = route.curve[-1], route.tip
    spread = (2.4 + thickness / 1.6) / (math.dist((x, y), route.tip) or 1)
    dx, dy = (tip_y - y) * spread, (x - tip_x) * spread
    corners = f"{tip_x:.1f} {tip_y:.1f} {x + dx:.1f} {y + dy:.1f} {x - dx:.1f} {y - dy:.1f}"
    count = text(x - 3 * dx, y - 3 * dy, str(tokens), 11, font_weight=700) if tokens > 1 else ""
    return line + element("polygon", points=corners, fill=colour) + count


def _place(net: StochasticNet, place: int, x: float, y: float) -> str:
    tokens, final = net.initial[place], any(marking[place] for marking in net.final)
    parts = [element("circle", cx=x, cy=y, r=_PLACE / 2, fill="#fff", stroke=MUTED, stroke_width=1.2)]
    if final:
        parts.append(element("circle", cx=x, cy=y, r=_PLACE / 2 - 3.5, fill="none", stroke=INK, stroke_width=2))
    if tokens:
        parts.append(element("circle", cx=x, cy=y, r=4.5) if tokens == 1 else text(x, y, str(tokens), 11))
    return hinted(net.places[place], parts)

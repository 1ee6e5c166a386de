"""A layered layout, by the Graphviz that comes inside pygraphviz's wheels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

Point = tuple[float, float]

_POINTS_PER_INCH = 72
_PAGE_WIDTH = 1_150  # a report's column, and a little more, as a picture may shrink


class Arc(NamedTuple):
    source: int
    target: int
    pull: int  # from 1: the greater, the shorter and straighter


class Route(NamedTuple):
    curve: list[Point]  # a start, and three points for each cubic Bézier segment
    tip: Point  # of the arrow, which starts where the curve ends


class Layout(NamedTuple):
    width: float
    height: float
    centres: list[Point]
    routes: list[Route]


def layered(sizes: Sequence[Point], arcs: Sequence[Arc]) -> Layout:
    """From left to right if that fits a page or is the narrower, otherwise downwards. Square nodes are round."""
    across = _dot(sizes, arcs, "LR")
    return across if across.width <= _PAGE_WIDTH else min(across, _dot(sizes, arcs, "TB"), key=lambda each: each.width)


def _dot(sizes: Sequence[Point], arcs: Sequence[Arc], direction: str) -> Layout:
    from pygraphviz import AGraph

    graph: Any = AGraph(directed=True, strict=False, rankdir=direction, ranksep=0.25, nodesep=0.25)
    # Graphviz gets sizes and no text, so it needs no fonts, and no user's text reaches its parser.
    graph.node_attr.update(label="", fixedsize="true")
    graph.edge_attr.update(arrowsize=0.7)
    for node, (width, height) in enumerate(sizes):
        shape = "circle" if width == height else "box"
        graph.add_node(node, label="", shape=shape, width=width / _POINTS_PER_INCH, height=height / _POINTS_PER_INCH)
    for number, arc in enumerate(arcs):
        graph.add_edge(arc.source, arc.target, key=str(number), weight=arc.pull)
    graph.layout("dot")
    _, _, width, height = map(float, graph.graph_attr["bb"].split(","))

    def points(position: str) -> list[Point]:
        pairs = (pair.split(",") for pair in position.removeprefix("e,").split())
        return [(float(x), height - float(y)) for x, y in pairs]

    centres = [points(graph.get_node(node).attr["pos"])[0] for node in range(len(sizes))]
    paths = [points(graph.get_edge(arc.source, arc.target, str(key)).attr["pos"]) for key, arc in enumerate(arcs)]
    return Layout(width, height, centres, [Route(curve, tip) for tip, *curve in paths])

"""A tree, with its root on the left and a row for each leaf."""

from ....models.stochastic.tree import StochasticTree
from .svg import ACCENT, INK, LINE, MUTED, box, card, document, element, hinted, percent, text

_COLUMN, _GAP, _WIDTH, _HEIGHT = 88, 7, 42, 22
_NAMES = {"sequence": "seq", "choice": "xor", "parallel": "and", "loop": "loop"}
_LEGEND = (
    "seq: from the top down. xor: one branch, with the probability shown. and: all branches, which take turns in the "
    "proportions shown. loop: the upper branch, then with the probability shown the lower one and the upper again."
)


def draw_tree(tree: StochasticTree) -> str:
    lines: list[str] = []
    shapes: list[str] = []
    width = height = 0.0

    def place(node: StochasticTree, left: float) -> float:
        """Draws a subtree below all that has been drawn, and gives the height of its root."""
        nonlocal width, height
        if node.operator == "leaf":
            label = None if node.label is None else card(node.label, columns=30)
            across, down = (label.width, label.height) if label else (_WIDTH, _HEIGHT)
            y = height + down / 2
            width, height = max(width, left + across), height + down + _GAP
            shapes.append(label.at(left + across / 2, y, node.label or "") if label else _silent(left, y))
            return y
        rows = [place(child, left + _COLUMN) for child in node.children]
        y = (rows[0] + rows[-1]) / 2
        for row, share in zip(rows, _shares(node), strict=True):
            lines.append(_branch(left, y, row, share))
        shapes.append(_operator(node.operator, left, y))
        return y

    place(tree, 0)
    return document(width, height - _GAP, lines + shapes, "A stochastic process tree", _LEGEND)


def _shares(node: StochasticTree) -> list[float | None]:
    """A sequence's branches have none, and nor has a loop's body."""
    return [*[None] * (len(node.children) - len(node.shares)), *node.shares]


def _branch(left: float, y: float, row: float, share: float | None) -> str:
    """Down the parent's middle and then across, which leaves a straight stretch for the probability."""
    x, end = left + _WIDTH / 2, left + _COLUMN
    bend = max(-8.0, min(8.0, row - y))
    path = f"M{x:.1f} {y:.1f}V{row - bend:.1f}q0 {bend:.1f} 8 {bend:.1f}H{end:.1f}"
    line = element("path", d=path, fill="none", stroke=LINE, stroke_width=1.2)
    if share is None:
        return line
    return line + text(end - 5, row - 8, percent(share), 11.5, fill=ACCENT, font_weight=700, text_anchor="end")


def _operator(operator: str, left: float, y: float) -> str:
    x = left + _WIDTH / 2
    name = text(x, y, _NAMES[operator], 11.5, fill="#fff", font_weight=600)
    return hinted(operator, [box(x, y, _WIDTH, _HEIGHT, rx=_HEIGHT / 2, fill=INK), name])


def _silent(left: float, y: float) -> str:
    x = left + _WIDTH / 2
    outline = box(x, y, _WIDTH, _HEIGHT, rx=6, fill="#fff", stroke=LINE, stroke_dasharray="3 2")
    return outline + text(x, y, "silent", 11.5, fill=MUTED)

"""The shapes that nets and trees share. Lengths are pixels, and a position is a shape's centre."""

import html
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from ..xml_tree import NOT_XML

INK, ACCENT, TINT, MUTED, LINE = "#17222d", "#0072b2", "#eef6fb", "#5b6875", "#8795a3"
_FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"
_LABEL_SIZE, _LINE_HEIGHT, _MOST_LINES = 12.5, 15, 4
_MARGIN, _LEGEND_SIZE = 12, 11.5


class Card(NamedTuple):
    """An activity's box."""

    lines: list[str]
    caption: str
    width: float
    height: float

    def at(self, x: float, y: float, hint: str) -> str:
        top = y - self.height / 2 + 6 + _LINE_HEIGHT / 2
        parts = [box(x, y, self.width, self.height, rx=6, fill=TINT, stroke=ACCENT, stroke_width=1.2)]
        parts += [text(x, top + _LINE_HEIGHT * row, line, _LABEL_SIZE) for row, line in enumerate(self.lines)]
        if self.caption:
            parts.append(text(x, top + _LINE_HEIGHT * len(self.lines), self.caption, 11, fill=ACCENT, font_weight=700))
        return hinted(hint, parts)


def card(label: str, caption: str = "", columns: int = 18) -> Card:
    # Activities such as A_PARTLYSUBMITTED+complete have no spaces to break at.
    breakable = label[:1000] if len(label) <= columns else label[:1000].replace("+", "+ ")
    lines = textwrap.wrap(breakable, columns, max_lines=_MOST_LINES, placeholder="…") or [""]
    lines = [line if "+ " in label else line.replace("+ ", "+") for line in lines]
    width = max(56, text_width(caption, 11) + 16, *(text_width(line, _LABEL_SIZE) + 18 for line in lines))
    return Card(lines, caption, width, 12 + _LINE_HEIGHT * (len(lines) + bool(caption)))


def text_width(line: str, size: float) -> float:
    """An estimate on the wide side, as the reader's font is not known."""
    return size * sum(_ems(character) for character in line)


def _ems(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "mwMW@%":
        return 1.0
    return 0.34 if character in " iljft.,:;'|!Ir" else 0.72 if character.isupper() else 0.62


def percent(probability: float) -> str:
    """Rounding never makes a possible step look impossible, or certain."""
    if 0 < probability < 0.0005:
        return "<0.1%"
    if 0.9995 <= probability < 1 - 1e-12:
        return ">99.9%"
    return f"{probability:.0%}" if 0.0995 <= probability < 0.99 or probability > 0.9995 else f"{probability:.1%}"


def element(tag: str, content: str = "", /, **attributes: float | str) -> str:
    """`content` is markup. An attribute's underscores become hyphens."""
    spelt = {key: value if isinstance(value, str) else f"{round(value, 1):g}" for key, value in attributes.items()}
    listed = "".join(f' {key.replace("_", "-")}="{value}"' for key, value in spelt.items())
    return f"<{tag}{listed}>{content}</{tag}>" if content else f"<{tag}{listed}/>"


def escaped(words: str) -> str:
    return html.escape(NOT_XML.sub("\ufffd", words))


def text(x: float, y: float, words: str, size: float, **style: float | str) -> str:
    return element("text", escaped(words), x=x, y=y + 0.35 * size, font_size=size, **style)


def box(x: float, y: float, width: float, height: float, **style: float | str) -> str:
    return element("rect", x=x - width / 2, y=y - height / 2, width=width, height=height, **style)


def hinted(hint: str, parts: Iterable[str]) -> str:
    """A group with a tooltip."""
    return element("g", element("title", escaped(hint)) + "".join(parts))


def document(width: float, height: float, parts: Iterable[str], description: str, legend: str) -> str:
    inner = max(width, 440)
    lines = textwrap.wrap(legend, int(inner / (0.56 * _LEGEND_SIZE)))
    key = [text(inner / 2, height + 26 + 16 * row, line, _LEGEND_SIZE, fill=MUTED) for row, line in enumerate(lines)]
    picture = element("g", "\n".join(parts), transform=f"translate({(inner - width) / 2:.1f} 0)")
    across, down = round(inner + 2 * _MARGIN), round(height + 20 + 16 * len(lines) + 2 * _MARGIN)
    paper = element("rect", x=-_MARGIN, y=-_MARGIN, width=across, height=down, fill="#fff")
    return element(
        "svg",
        "\n".join(["", paper, picture, *key, ""]),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"{-_MARGIN} {-_MARGIN} {across} {down}",
        width=across,
        height=down,
        style=f"width:100%;max-width:{across}px;height:auto",
        role="img",
        aria_label=description,
        font_family=_FONT,
        text_anchor="middle",
        fill=INK,
    )

"""The elements of an XES file, as columns.

A Python call for each element would take most of the reading time. So expat, without element handlers, checks that
the file is well-formed. In such a file each "<" outside a comment starts a tag, which lets polars split it; and as
most tags repeat, only the distinct ones of each block are parsed.
"""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import polars as pl

from ...models.errors import InputError
from .files import read_blocks
from .limits import check_nesting, check_tag

_PLAIN_TAG = r'^(?<name>[a-z]+) key="(?<key>[^"&\t\n\r]*)" value="(?<value>[^"&\t\n\r]*)" ?/>'
_TAG_SCHEMA = pl.Schema({"name": pl.String, "key": pl.String, "value": pl.String, "step": pl.Int32})
_NOT_A_TAG = re.compile(r"<(?:!--.*?-->|\?.*?\?>|!\[CDATA\[.*?\]\]>|(?P<unfinished>[!?].*))", re.DOTALL)


class Elements(NamedTuple):
    tags: pl.DataFrame  # name without a namespace prefix, and the XML attributes key and value
    rows: pl.DataFrame  # in document order: tag (a row of `tags`), depth (the root's is 1) and line


def read_elements(path: Path) -> Elements:
    all_tags, all_rows = [], []
    known, depth, line = 0, 0, 1
    for text in _whole_tags(_checked_text(path), path.name):
        distinct, codes = _distinct(pl.Series([text]).str.split("<").explode())
        check_tag(distinct.str.len_chars().top_k(1).item(), path.name)
        tags = _parse(distinct)
        steps = tags["step"].gather(codes)
        breaks = distinct.str.count_matches("\n", literal=True).gather(codes)
        rows = pl.DataFrame(
            {
                "tag": codes + known,
                "depth": steps.cum_sum() - steps + depth + 1,
                "line": breaks.cum_sum() - breaks + line,
            }
        ).filter(tags["name"].is_not_null().gather(codes))
        for deepest in rows.top_k(1, by="depth").iter_rows(named=True):
            check_nesting(deepest["depth"], f"{path.name} line {deepest['line']}")
        all_tags.append(tags.drop("step"))
        all_rows.append(rows.cast({"depth": pl.UInt8}))
        known, depth, line = known + len(tags), depth + int(steps.sum()), line + int(breaks.sum())
    return Elements(pl.concat(all_tags, rechunk=True), pl.concat(all_rows))


def _checked_text(path: Path) -> Iterator[str]:
    parser = expat.ParserCreate()
    declared = ["utf-8"]
    decoder = None

    def refuse_doctype(*_: object) -> None:
        raise InputError(
            f"{path.name} line {parser.CurrentLineNumber}: XES has no DOCTYPE, "
            "and the entities of one could expand without limit. Remove it"
        )

    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.XmlDeclHandler = lambda version, encoding, standalone: declared.append(encoding or "utf-8")
    try:
        for block in read_blocks(path):
            parser.Parse(block, False)
            decoder = decoder or codecs.getincrementaldecoder(declared[-1])()
            yield decoder.decode(block)
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise InputError(
            f"{path.name} line {error.lineno}, column {error.offset + 1}: not well-formed XML "
            f"({expat.ErrorString(error.code)})"
        ) from None
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError(f"{path.name}: cannot use its encoding ({error}). Save and declare it as UTF-8") from None


def _whole_tags(texts: Iterator[str], name: str) -> Iterator[str]:
    """The text cut before a tag, and with nothing but their line breaks left of comments and the like."""
    rest = ""
    for text in texts:
        text = rest + text
        unfinished = -1
        if any(mark in text and f"<{mark}" in text for mark in "!?"):  # one character is found much faster than two
            text = _NOT_A_TAG.sub(_blanked, text)
            unfinished = min((at for at in (text.find("<!"), text.find("<?")) if at >= 0), default=-1)
        cut = unfinished if unfinished >= 0 else max(text.rfind("<"), 0)
        rest = text[cut:]
        check_tag(len(rest), name)
        yield text[:cut]
    yield rest


def _blanked(match: re.Match[str]) -> str:
    return match[0] if match["unfinished"] else " " + "\n" * match[0].count("\n")


def _distinct(pieces: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct pieces, of which the first is what precedes any tag, and each piece's place among them."""
    rows = pieces.to_frame("piece").with_row_index("row")
    first = rows.select(pl.col("row").first().over("piece", pl.col("row") == 0)).to_series()
    is_first = first == rows["row"]
    return pieces.filter(is_first), (is_first.cum_sum() - 1).gather(first)


def _parse(pieces: pl.Series) -> pl.DataFrame:
    """`name` is null unless an element opens, and `step` is the change in depth."""
    plain = pieces.str.extract_groups(_PLAIN_TAG).struct.unnest().with_columns(step=pl.lit(0, pl.Int32))
    others = plain["name"].is_null().arg_true()
    others = others.filter(others > 0)
    parsed = pl.DataFrame([_parse_one(piece) for piece in pieces.gather(others)], _TAG_SCHEMA, orient="row")
    return pl.DataFrame([column.scatter(others, parsed[column.name]) for column in plain])


def _parse_one(piece: str) -> tuple[str | None, str | None, str | None, int]:
    if piece.startswith("/"):
        return None, None, None, -1
    opened, closed = [], []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda name, xml: opened.append((name, xml))
    parser.EndElementHandler = closed.append
    parser.Parse("<_><" + piece, False)  # inside an element, as text may follow the tag
    name, xml = opened[-1]
    return name.rpartition(":")[2], xml.get("key"), xml.get("value"), 0 if closed else 1

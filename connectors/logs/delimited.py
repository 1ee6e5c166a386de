"""CSV and TSV, as programs write them and as spreadsheets save them."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ...models.errors import InputError
from .columns import count_roles
from .files import read_text
from .formulas import unescape
from .limits import MAX_TITLE_ROWS, check_columns, check_expansion
from .options import LogOptions
from .table import Table, as_text, check_names

_SEPARATORS = ",;\t|"


class _Header(NamedTuple):
    names: list[str]
    separator: str
    line: int
    last_line: int  # a quoted name may hold a line break


def read_delimited(path: Path, options: LogOptions, wanted: Collection[str] = ()) -> Table:
    """With `wanted`, those names mark the header, and other columns are left as the file has them."""
    text = read_text(path, options.encoding)
    header = _find_header(text, options, wanted, path.name)
    check_names([name for name in header.names if name], f"{path.name} line {header.line}")
    body = text[sum(map(len, islice(_lines(text), header.last_line))) :]
    del text
    check_columns(len(header.names), f"{path.name} line {header.line}")
    check_expansion(body.count("\n") * len(header.names), "cells", path)

    cells = [
        column if wanted and name not in wanted else unescape(as_text(column))
        for name, column in zip(header.names, _split(body, header, path.name), strict=True)
    ]
    filled = pl.DataFrame(cells).select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    columns = {
        name or f"Unnamed: {index}": column
        for index, (name, column) in enumerate(zip(header.names, cells, strict=True))
        if name or column.is_not_null().any()
    }

    def place(row: int) -> str:
        # Quoted cells may span lines, so count the line breaks in the rows above.
        record = filled.arg_true()[row]
        above = _split(body, header, path.name).head(record)
        breaks = sum(int(column.str.count_matches("\n", literal=True).sum()) for column in above)
        return f"line {header.last_line + 1 + record + breaks}"

    notes = [f"The header is on line {header.line}; the lines above it were skipped."] if header.line > 1 else []
    frame = pl.DataFrame(columns).filter(filled)
    whole_row = rf"\n(?:[^\n{header.separator}]*[{header.separator}]){{{min(max(len(header.names) - 1, 2), 50)}}}"
    for column in frame if '"' in body else ():
        if (swallowing := column.str.contains(whole_row).fill_null(False)).any():
            notes.append(
                f'The quoted value in {place(swallowing.arg_true()[0])}, column "{column.name}", runs over lines '
                "that look like rows. If they are, a stray quote has hidden them."
            )
    return Table(path.name, frame, place, header.separator, notes)


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".+\n?|\n", text))


def _find_header(text: str, options: LogOptions, wanted: Collection[str], name: str) -> _Header:
    """The first row, under any separator, that names most of the case, activity and time; or else the widest."""
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    candidates = []
    for separator in declared[1] if declared and declared[1] in _SEPARATORS else _SEPARATORS:
        reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
        line = 1
        with suppress(csv.Error):  # the wrong separator can make a quote swallow the file
            for cells in islice(reader, MAX_TITLE_ROWS + 1):
                candidates.append(_Header([cell.strip() for cell in cells], separator, line, reader.line_num))
                line = reader.line_num + 1
    if not any(any(header.names) for header in candidates):
        raise InputError(f"{name}: no header row in the first {MAX_TITLE_ROWS + 1} lines")

    def merit(header: _Header) -> tuple[int, int, int]:
        known = len(set(wanted).intersection(header.names)) if wanted else count_roles(header.names, options)
        return known, sum(map(bool, header.names)), -header.line

    best = max(candidates, key=merit)
    return best._replace(names=unescape(pl.Series(best.names)).to_list())


def _split(body: str, header: _Header, name: str) -> pl.DataFrame:
    """One row of text a record, the empty ones too."""
    schema = {str(index): pl.String for index in range(len(header.names))}
    with suppress(pl.exceptions.PolarsError, OSError):
        # polars would take a quote after padding for part of the value. One character is much quicker to rule out.
        if '"' not in body or f'{header.separator} "' not in body:
            return pl.read_csv(body.encode(), has_header=False, separator=header.separator, schema=schema)
    # polars refuses harmless irregularities too (an inch mark, a trailing separator), and never says on which line.
    return pl.DataFrame(list(_irregular_rows(body, header, name)), schema=schema, orient="row")


def _irregular_rows(body: str, header: _Header, name: str) -> Iterator[list[str]]:
    width = len(header.names)
    reader = csv.reader(_lines(body), delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.last_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{name} line {line}: {len(cells)} cells, but the header on line {header.line} has {width}. "
                    f"Put a value that contains {header.separator!r} in double quotes"
                )
            yield cells[:width] + [""] * (width - len(cells))
            line = header.last_line + 1 + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name} line {line}: a quoted value is not closed properly ({error}). Write a quote inside one twice"
        ) from None

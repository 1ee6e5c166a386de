"""JSON Lines: events in the wire format, or flat records."""

import io
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from ...engine.events import Event
from ...models.errors import InputError
from .columns import ID
from .files import read_text
from .frames import flatten
from .limits import MAX_NESTING, check_columns, check_expansion, check_nesting
from .options import LogOptions
from .table import Table

_STRING = r'"(?:[^"\\]|\\.)*"'


def read_json_lines(path: Path, options: LogOptions) -> Table:
    lines = pl.Series(read_text(path, options.encoding).split("\n")).str.strip_chars()
    filled = lines != ""
    lines, numbers = lines.filter(filled), filled.arg_true() + 1

    def place(row: int) -> str:
        return f"line {numbers[row]}"

    if lines.is_empty():
        return Table(path.name, pl.DataFrame())
    # polars parses recursively, so depth is checked first, on the few lines with enough brackets to go too deep.
    for row in (lines.str.count_matches(r"[\[{]") > MAX_NESTING).arg_true():
        brackets = lines.slice(row, 1).str.replace_all(_STRING + r"|[^\[\]{}]", "").item()
        depth = max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0)
        check_nesting(depth, f"{path.name} {place(row)}")

    lines = _without_nan(lines)
    try:
        frame = _parse(lines, path)
    except pl.exceptions.PolarsError as failure:
        for row, line in enumerate(lines):  # polars does not say where
            try:
                msgspec.json.decode(line, type=_Record)
            except msgspec.DecodeError as error:
                raise InputError(f"{path.name} {place(row)}: each line must be one JSON object: {error}") from None
        raise InputError(f"{path.name}: the records do not fit one table ({str(failure).splitlines()[0]})") from None
    keys = set(frame.columns)
    is_wire_format = {"case", "activity", "time"} <= keys and (
        "attributes" in keys or keys <= set(Event.__struct_fields__)
    )
    if is_wire_format and "id" in keys and ID not in keys:
        frame = frame.rename({"id": ID})
    return Table(path.name, flatten(frame, path.name), place)


class _Record(msgspec.Struct):
    attributes: dict[str, float | bool | str | None] | None = None


def _without_nan(lines: pl.Series) -> pl.Series:
    """Python's json module writes NaN and Infinity, which JSON lacks. They are absent values."""
    rows = lines.str.contains("NaN|Infinity").arg_true()
    tokens = lines.gather(rows).str.extract_all(_STRING + r'|NaN|-?Infinity|[^"NI-]+|.')
    mended = tokens.list.eval(pl.element().str.replace("^(NaN|-?Infinity)$", "null")).list.join("")
    return lines.scatter(rows, mended)


def _parse(lines: pl.Series, path: Path) -> pl.DataFrame:
    if not (lines.str.starts_with("{") & lines.str.ends_with("}")).all():
        raise pl.exceptions.ComputeError("a line is not an object")
    content = lines.str.join("\n").cast(pl.Binary).item()
    found = pl.scan_ndjson(io.BytesIO(content), infer_schema_length=None).collect_schema()
    leaves = 0

    def as_written(dtype: Any) -> Any:
        # Text holds any value, whereas an inferred type would bend a value to fit the other rows.
        nonlocal leaves
        if isinstance(dtype, pl.Struct):
            return pl.Struct({field.name: as_written(field.dtype) for field in dtype.fields})
        leaves += 1
        return pl.String

    schema = {key: as_written(dtype) for key, dtype in found.items()}
    check_columns(leaves, path.name)
    check_expansion(leaves * len(lines), "cells", path)
    return pl.read_ndjson(content, schema=schema)

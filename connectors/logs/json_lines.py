"""JSON Lines: events in the wire format, or flat records."""

import io
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from ...engine.errors import InputError
from ...engine.events import Event
from .columns import ID
from .files import read_text
from .frames import flatten
from .limits import MAX_NESTING, check_columns, check_nesting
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

    try:
        frame = _parse(lines, path.name)
    except pl.exceptions.PolarsError as failure:
        for row, line in enumerate(lines):  # polars does not say where
            try:
                msgspec.json.decode(line, type=_Record)
            except msgspec.DecodeError as error:
                raise InputError(f"{path.name} {place(row)}: each line must be one JSON object: {error}") from None
        raise InputError(f"{path.name}: the records do not fit one table ({str(failure).splitlines()[0]})") from None
    if "id" in frame.columns and {"case", "activity", "time"} <= set(frame.columns) <= set(Event.__struct_fields__):
        frame = frame.rename({"id": ID})
    return Table(path.name, flatten(frame, path.name), place)


class _Record(msgspec.Struct):
    attributes: dict[str, Any] | None = None


def _parse(lines: pl.Series, name: str) -> pl.DataFrame:
    if not (lines.str.starts_with("{") & lines.str.ends_with("}")).all():
        raise pl.exceptions.ComputeError("a line is not an object")
    content = lines.str.join("\n").cast(pl.Binary).item()
    schema = pl.scan_ndjson(io.BytesIO(content), infer_schema_length=None).collect_schema()
    check_columns(len(schema), name)
    return pl.read_ndjson(content, schema={key: _with_text_leaves(dtype, name) for key, dtype in schema.items()})


def _with_text_leaves(dtype: Any, name: str) -> pl.DataType:
    """Text holds any value as it was written, whereas an inferred type would bend a value to fit other rows."""
    if not isinstance(dtype, pl.Struct) or not dtype.fields:
        return dtype if isinstance(dtype, pl.Struct) else pl.String()
    check_columns(len(dtype.fields), name)
    return pl.Struct({field.name: _with_text_leaves(field.dtype, name) for field in dtype.fields})

"""The tables of a mapping, each read once."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import polars as pl

from ...models.errors import InputError
from ..logs.delimited import read_delimited
from ..logs.files import table_format
from ..logs.frames import read_parquet
from ..logs.options import LogOptions
from ..logs.table import Table, as_text, blank
from ..logs.times import Clock
from .cleaning import typed, without_markers
from .mapping import Cleaning, Mapping


@dataclass
class SourceTable:
    """Reads columns in their own table, before any join, so that an error names the right file and line."""

    table: Table
    options: LogOptions
    rules: dict[str, Cleaning]

    def __post_init__(self) -> None:
        cleaned = [without_markers(self.table, column, rules) for column, rules in self.rules.items()]
        self.table = replace(self.table, frame=self.table.frame.with_columns(cleaned))
        self._typed: dict[str, pl.Series] = {}

    def text(self, column: str) -> pl.Series:
        values = self.table.frame[column]
        text = values if self.table.separator else as_text(values)  # the reader of delimited text has trimmed it
        return blank(text, self.values(column).is_null()) if self.rules.get(column, Cleaning()).numeric else text

    def values(self, column: str) -> pl.Series:
        if column not in self._typed:
            rules = self.rules.get(column, Cleaning())
            self._typed[column] = typed(self.table, self.table.frame[column], rules, self.options)
        return self._typed[column]

    def numbers(self, column: str) -> pl.Series:
        values = self.values(column)
        return values if values.dtype.is_float() else typed(self.table, values, Cleaning(number=True), self.options)

    def instants(self, column: str | pl.Series) -> pl.Series:
        values = self.table.frame[column] if isinstance(column, str) else column
        return Clock(self.table, self.options, [values]).instants(values)


def read_tables(mapping: Mapping, folder: Path) -> dict[str, SourceTable]:
    """Those that are used."""
    wanted: dict[str, dict[str, str]] = {}  # table -> column -> a key that names it
    for key, selection in mapping.selections().items():
        wanted.setdefault(selection.table, {})
        for reference in filter(None, [*(selection.case or [mapping.case]), *selection.references()]):
            table, column = selection.locate(reference)
            wanted.setdefault(table, {}).setdefault(column, key)
    for name in wanted:  # before reading any, which may take minutes
        if not (path := folder / mapping.tables[name].file).is_file():
            raise InputError(f"{mapping.where(f'tables.{name}.file')}: there is no file {path}")
    return {name: _read(mapping, name, folder, columns) for name, columns in wanted.items()}


def _read(mapping: Mapping, name: str, folder: Path, columns: dict[str, str]) -> SourceTable:
    source = mapping.tables[name]
    columns = columns | dict.fromkeys(source.columns, f"tables.{name}.columns")
    options = LogOptions(timezone=mapping.timezone, **source.model_dump(exclude={"file", "columns"}))
    path = folder / source.file
    table = read_parquet(path) if table_format(path) == "parquet" else read_delimited(path, options, columns)
    for column, key in columns.items():
        if column not in table.frame.columns:
            hint = "".join(f'. Did you mean "{near}"?' for near in get_close_matches(column, table.frame.columns, 1))
            raise InputError(f'{mapping.where(key)}: {source.file} has no column "{column}"{hint}')
    return SourceTable(replace(table, name=source.file, frame=table.frame[list(columns)]), options, source.columns)

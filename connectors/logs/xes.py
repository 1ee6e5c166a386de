"""XES (IEEE 1849), as one row an event, with trace attributes under `case:`."""

from collections import Counter
from pathlib import Path

import polars as pl

from ...models.errors import InputError
from .columns import CASE_PREFIX
from .limits import check_columns, check_expansion, check_name
from .table import Table, check_names
from .xml_elements import Elements, read_elements

_KINDS = pl.Enum(["trace", "event", "other"])
_BOOLEANS = {"1": "true", "0": "false"}


def read_xes(path: Path) -> Table:
    elements = read_elements(path)
    rows = _with_owners(elements, path.name)
    events = rows.filter(kind="event").select("line", trace=pl.when(pl.col("top") == "trace").then("trace"))
    trace_count = int((rows["kind"] == "trace").sum())
    # What stands outside traces and events is metadata. The log's global values are placeholders, such as 1970.
    rows = rows.filter(pl.col("kind") == "other", pl.col("top") != "other")
    of_traces = _by_name(rows.filter(~pl.col("in_event")).rename({"trace": "owner"}), elements.tags, path.name)
    of_events = _by_name(rows.filter("in_event").rename({"event": "owner"}), elements.tags, path.name)
    del rows
    check_expansion((len(of_traces) + len(of_events)) * max(trace_count, len(events)), "cells", path)

    name, value = pl.col("name"), pl.col("value")
    values = elements.tags.select(pl.when(name == "boolean").then(value.replace(_BOOLEANS)).otherwise(value))["value"]
    columns = {key: values.gather(_tag_by_owner(found, len(events))) for key, found in of_events.items()}
    notes = []
    for key, found in of_traces.items():
        tags = _tag_by_owner(found, trace_count)
        column = values.gather(tags.gather(events["trace"]))
        copy = columns.get(CASE_PREFIX + key)  # pm4py repeats a trace's attributes on its events
        columns[CASE_PREFIX + key] = column if copy is None else column.fill_null(copy)
        if key == "concept:name" and (repeats := tags.count() - values.gather(tags.drop_nulls()).n_unique()):
            notes.append(f"Traces that repeat the name of an earlier one, and so continue its case: {repeats:,}.")
    if empty := trace_count - events["trace"].drop_nulls().n_unique():
        notes.append(f"Traces without events, which are not cases: {empty:,}.")
    lines = events["line"]
    return Table(path.name, pl.DataFrame(columns), lambda row: f"line {lines[row]}", notes=notes)


def _with_owners(elements: Elements, file: str) -> pl.DataFrame:
    """Add each element's `kind`, that of its ancestor just under the log (`top`), and the latest trace and event."""
    names = elements.tags["name"]
    if (root := names[elements.rows["tag"][0]]) != "log":
        raise InputError(f"{file} line {elements.rows['line'][0]}: an XES file starts with <log>, not <{root}>")
    kinds = names.cast(_KINDS, strict=False).fill_null("other")
    kind, depth, top = pl.col("kind"), pl.col("depth"), pl.col("top")
    rows = elements.rows.with_columns(kind=kinds.gather(elements.rows["tag"])).with_columns(
        top=pl.when(depth <= 2).then(kind).forward_fill(),
        in_event=pl.when(depth <= 3).then(kind == "event").forward_fill(),
        trace=(kind == "trace").cum_sum().cast(pl.Int32) - 1,
        event=(kind == "event").cum_sum().cast(pl.Int32) - 1,
    )
    in_place = (kind == "other") | (depth == 2) | ((kind == "event") & (depth == 3) & (top == "trace"))
    for stray in rows.filter(~in_place).head(1).iter_rows(named=True):
        raise InputError(
            f"{file} line {stray['line']}: <{stray['kind']}> cannot stand here. Is a closing tag misplaced?"
        )
    return rows.with_columns(
        in_event=pl.col("in_event") | (top == "event"),  # the standard allows events outside traces
        level=depth.cast(pl.Int8) - 3 - pl.col("in_event").cast(pl.Int8),
    )


def _by_name(rows: pl.DataFrame, tags: pl.DataFrame, file: str) -> dict[str, pl.DataFrame]:
    """For each attribute name, the owners (traces or events) that have it and the tags that hold its values."""
    keys = tags["key"].fill_null("").cast(pl.Categorical)
    rows = rows.select("owner", "tag", "level", key=keys.gather(rows["tag"]))
    level = pl.col("level")
    families = rows.filter((level > 0) | (level.shift(-1) > 0))
    if families.height:
        named = families.with_columns(key=pl.Series(_nested_names(families, tags, file), dtype=pl.Categorical))
        rows = pl.concat([rows.filter(level == 0), named.filter(level > 0)])
    rows = rows.filter(tags["value"].is_not_null().gather(rows["tag"]))
    check_columns(rows["key"].n_unique(), file)
    groups = rows.drop("level").partition_by("key", as_dict=True, include_key=False)
    check_names([key for (key,) in groups], file)
    return {key: group for (key,), group in groups.items() if key}


def _nested_names(families: pl.DataFrame, tags: pl.DataFrame, file: str) -> list[str]:
    """`parent.child`, and for the items of a list, which share a key, `list.item`, `list.item.2` and so on."""
    names, ancestors = [], []
    repeats: Counter[str] = Counter()
    distinct: dict[str, str] = {}
    valued = tags["value"].is_not_null().gather(families["tag"])
    for key, level, has_value in zip(families["key"], families["level"], valued, strict=True):
        if level == 0:
            repeats.clear()
        name = ".".join(filter(None, [*ancestors[level - 1 : level], key])) if level else key
        repeats[name] += has_value
        name += f".{repeats[name]}" if repeats[name] > 1 else ""
        check_name(name, file)
        names.append(distinct.setdefault(name, name))
        check_columns(len(distinct), file)
        ancestors[level:] = [name]
    return names


def _tag_by_owner(found: pl.DataFrame, owners: int) -> pl.Series:
    return found["tag"].clear(owners).scatter(found["owner"], found["tag"])

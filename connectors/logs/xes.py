"""XES (IEEE 1849), read as a stream into one row an event, with trace attributes under `case:`."""

from array import array
from collections import Counter
from pathlib import Path
from xml.parsers import expat

import polars as pl

from ...engine.errors import InputError
from .columns import CASE_PREFIX
from .files import read_blocks
from .limits import check_columns, check_expansion, check_name, check_nesting
from .table import Table

_Record = dict[str, str | None]
_BOOLEANS = {"1": "true", "0": "false"}


def read_xes(path: Path) -> Table:
    reader = _Reader(path)
    try:
        for block in read_blocks(path):
            reader.feed(block)
        reader.feed(b"", last=True)
    except expat.ExpatError as error:
        raise InputError(
            f"{path.name} line {error.lineno}, column {error.offset + 1}: not well-formed XML "
            f"({expat.ErrorString(error.code)})"
        ) from None
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError(f"{path.name} line 1: cannot use the declared encoding ({error}). Save it as UTF-8") from None
    return reader.table()


class _Records:
    """Attributes of traces or of events, which move from dicts to columns after each block to save memory."""

    def __init__(self) -> None:
        self.recent: list[_Record] = []
        self.keys: set[str] = set()
        self._frames: list[pl.DataFrame] = []

    def compact(self, *, all_closed: bool) -> None:
        closed = self.recent[: None if all_closed else -1]
        del self.recent[: len(closed)]
        if closed:
            keys = sorted(set().union(*closed)) or [""]  # a frame needs a column to have rows
            self._frames.append(pl.from_dicts(closed, schema=dict.fromkeys(keys, pl.String)))

    def frame(self) -> pl.DataFrame:
        return pl.concat(self._frames, how="diagonal") if self._frames else pl.DataFrame()


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self.traces, self.events = _Records(), _Records()
        self.lines, self.trace_of = array("q"), array("q")  # an event each; -1 is no trace
        self.parser = expat.ParserCreate(intern=None)
        self.parser.StartDoctypeDeclHandler = self._refuse_doctype
        self._listen()

    def feed(self, block: bytes, *, last: bool = False) -> None:
        self.parser.Parse(block, last)
        self.traces.keys.update(*self.traces.recent)
        self.events.keys.update(*self.events.recent)
        columns = len(self.traces.keys) + len(self.events.keys)
        check_columns(columns, self.name)
        check_expansion(columns * max(len(self.lines), len(self.traces.recent)), "cells", self.path)
        self.traces.compact(all_closed=last)
        self.events.compact(all_closed=last)

    def table(self) -> Table:
        events, traces, lines = self.events.frame(), self.traces.frame(), self.lines
        trace_of = pl.Series(self.trace_of, dtype=pl.Int64).replace(-1, None)
        columns = {column.name: column for column in events if column.name}
        for column in traces:
            if column.name:
                name, values = CASE_PREFIX + column.name, column.gather(trace_of)
                columns[name] = values.fill_null(columns[name]) if name in columns else values
        notes = []
        if empty := traces.height - trace_of.drop_nulls().n_unique():
            notes.append(f"Traces without events, which are not cases: {empty:,}.")
        names = traces.get_column("concept:name", default=pl.Series()).drop_nulls()
        if repeats := len(names) - names.n_unique():
            notes.append(f"Traces that repeat the name of an earlier one, and so continue its case: {repeats:,}.")
        return Table(self.name, pl.DataFrame(columns), lambda row: f"line {lines[row]}", notes=notes)

    def _where(self) -> str:
        return f"{self.name} line {self.parser.CurrentLineNumber}"

    def _refuse_doctype(self, *_: object) -> None:
        raise InputError(f"{self._where()}: XES has no DOCTYPE, and its entities could expand without limit: remove it")

    def _listen(self) -> None:
        """Set the element handlers. They run millions of times, and closures reach their state fastest."""
        parser, events, traces = self.parser, self.events.recent, self.traces.recent
        lines, trace_of = self.lines, self.trace_of
        depth, trace = 0, -1
        in_trace = False
        event: _Record = {}
        event_depth = 0  # of the open event's own attributes; 0 outside an event
        parents: dict[int, str] = {}  # depth -> name of the latest attribute there
        items: Counter[str] = Counter()
        last_key = ""

        def start(tag: str, xml: dict[str, str]) -> None:
            nonlocal depth, last_key
            depth += 1
            if depth == event_depth and tag != "boolean":
                try:
                    last_key = xml["key"]
                    event[last_key] = xml["value"]
                    return
                except KeyError:
                    pass
            start_other(tag.rpartition(":")[2], xml)

        def start_other(tag: str, xml: dict[str, str]) -> None:
            nonlocal event, event_depth, trace, in_trace
            if event_depth:
                store(event, event_depth, tag, xml)
            elif tag == "event" and depth == 2 + in_trace:
                event, event_depth = {}, depth + 1
                events.append(event)
                lines.append(parser.CurrentLineNumber)
                trace_of.append(trace if in_trace else -1)
            elif tag == "trace" and depth == 2:
                trace, in_trace = trace + 1, True
                traces.append({})
            elif in_trace:
                store(traces[-1], 3, tag, xml)
            elif depth == 1 and tag != "log":
                raise InputError(f"{self._where()}: an XES file starts with <log>, not <{tag}>")
            else:  # metadata of the log; its global values are placeholders, such as the year 1970
                check_place(tag)

        def store(record: _Record, own_depth: int, tag: str, xml: dict[str, str]) -> None:
            nonlocal last_key
            name, value = xml.get("key", ""), xml.get("value")
            if depth == own_depth and name:
                last_key = name
            else:
                check_place(tag)
                parent = last_key if depth == own_depth + 1 else parents.get(depth - 1, "")
                name = f"{parent}.{name}" if name else parent
                check_name(name, self._where())
                if value is not None:  # the items of a list share a key, so the later ones are numbered
                    items[name] = items[name] + 1 if name in record else 1
                    name += f".{items[name]}" if items[name] > 1 else ""
                parents[depth] = name
            if value is not None:
                record[name] = _BOOLEANS.get(value, value) if tag == "boolean" else value

        def check_place(tag: str) -> None:
            check_nesting(depth, self._where())
            if tag in ("event", "trace"):
                raise InputError(f"{self._where()}: <{tag}> cannot stand here: is a closing tag above misplaced?")

        def end(_: str) -> None:
            nonlocal depth, event_depth, in_trace
            depth -= 1
            if depth < 3:
                if depth + 1 < event_depth:
                    event_depth = 0
                if depth == 1:
                    in_trace = False

        parser.StartElementHandler, parser.EndElementHandler = start, end

"""Feeds a log to a running service, as `replay` feeds it to an engine."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from ..connectors.logs import Log
from ..connectors.logs.writing import wire_lines
from ..engine import EventBatch, Settings
from ..engine.live.ports import Messages, Sink
from .driver import batches, end_at_last_event, lacks_ends


def feed(
    log: Log,
    sink: Sink,
    settings: Settings | None = None,
    *,
    speed: float | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Send each event in the wire format, keyed by its case. The arguments are those of `replay`.

    Unless `settings` or the log say how cases end, the last event of each has the `end` flag.
    """
    stream = _with_ids(log.batch)
    if lacks_ends(log, settings or Settings()):
        stream = end_at_last_event(stream)
    done = 0
    for batch in batches(stream, speed):
        sink.write(Messages(batch.events["case"].to_list(), wire_records(batch)))
        done += len(batch)
        progress(done, len(stream))


def wire_records(batch: EventBatch) -> list[bytes]:
    return wire_lines(batch.events, list(batch.attributes.fill_nan(None))).to_series().cast(pl.Binary).to_list()


def _with_ids(stream: EventBatch) -> EventBatch:
    """An event without an id gets a digest of the log and its row: the same on each run, and unlike another log's."""
    if not stream.events["id"].has_nulls():
        return stream
    digest = hashlib.sha256()
    for batch in batches(stream, None):
        digest.update(b"\n".join(wire_records(batch)))
    made_up = pl.format(f"{digest.hexdigest()[:16]}-{{}}", pl.int_range(pl.len()))
    return replace(stream, events=stream.events.with_columns(pl.col("id").fill_null(made_up)))

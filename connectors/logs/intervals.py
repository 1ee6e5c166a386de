"""A row with a start and an end time, as two events."""

from collections.abc import Collection

import polars as pl

from ...engine.events import EventBatch


def split_intervals(rows: EventBatch, starts: pl.Series, known_at_start: Collection[str]) -> EventBatch:
    """`X+start` and then `X+complete` for each row, whose `time` is its end. An empty time gives no event.

    The file does not say when a row's attributes were filled in, so all but `known_at_start` wait for the end.
    """
    opening = rows.events.with_columns(
        activity=pl.col("activity") + "+start",
        time=starts,
        id=pl.col("id") + "+start",
        end=pl.col("end") & pl.col("time").is_null(),
    )
    closing = rows.events.with_columns(activity=pl.col("activity") + "+complete")
    early = [column if column.name in known_at_start else column.clear(len(rows)) for column in rows.attributes]

    events = pl.concat([opening, closing])
    order = pl.int_range(2 * len(rows), eager=True)
    order = order // 2 + order % 2 * len(rows)
    order = order.filter(events["time"].gather(order).is_not_null())
    return take(EventBatch(events, pl.concat([pl.DataFrame(early), rows.attributes])), order)


def take(batch: EventBatch, rows: pl.Series) -> EventBatch:
    return EventBatch(batch.events[rows], batch.attributes[rows] if batch.attributes.width else batch.attributes)

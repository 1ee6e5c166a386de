"""Times for events that have only a date, or not even that."""

from collections.abc import Sequence

import polars as pl

from .anchors import anchor_table, end_of_day
from .drafts import Draft

_RANKS = {"FIRST": -1, "NOT_FIRST": 1, "LAST": 2}  # an event with a time of its own has 0


def place(drafts: Sequence[Draft], zone: str) -> None:
    """Dates come first, so that an event with no date is placed among those too."""
    _place_in_day(drafts, zone)
    _place_in_case(drafts, zone)
    for draft in drafts:
        draft.leave_out("no time in the case", "time")


def _place_in_day(drafts: Sequence[Draft], zone: str) -> None:
    anchors, day = _anchors(drafts, zone), pl.col("day")
    for draft in _unplaced(drafts):
        where = draft.collector.place
        # The day's last known event will not do for LAST: a value may have come later than that.
        time = end_of_day(day, zone) if where == "LAST" else pl.coalesce("first", day)
        draft.move(where, draft.look_up(anchors, "case", "day").select(time).to_series(), _RANKS[where])


def _place_in_case(drafts: Sequence[Draft], zone: str) -> None:
    anchors = _anchors(drafts, zone).group_by("case").agg(pl.col("first").min(), pl.col("last").max())
    for draft in _unplaced(drafts):
        where = draft.collector.place
        times = draft.look_up(anchors, "case")["last" if where == "LAST" else "first"]
        # Twice the rank puts it beyond the events that were placed at that instant by their date.
        draft.move(where, times.set(draft.frame["time"].is_not_null(), None), 2 * _RANKS[where])


def _unplaced(drafts: Sequence[Draft]) -> list[Draft]:
    return [draft for draft in drafts if draft.frame["time"].has_nulls()]


def _anchors(drafts: Sequence[Draft], zone: str) -> pl.DataFrame:
    cases = pl.concat([draft.frame["case"].filter(draft.frame["time"].is_null()) for draft in drafts])
    return anchor_table(drafts, cases.unique(), zone)

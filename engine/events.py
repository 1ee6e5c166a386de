"""Events, one at a time and as columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

import msgspec
import polars as pl

EVENT_SCHEMA = pl.Schema(
    {
        "case": pl.String,
        "activity": pl.String,
        "time": pl.Datetime("us", "UTC"),
        "resource": pl.String,
        "id": pl.String,
        "end": pl.Boolean,
    }
)


class Event(msgspec.Struct):
    """Something that happened to a case."""

    case: str
    activity: str
    time: datetime
    id: str | None = None
    resource: str | None = None
    attributes: dict[str, float | bool | str | None] = {}
    end: bool = False


@dataclass(frozen=True)
class EventBatch:
    """Events in stream order, as columns.

    `events` has the columns of `EVENT_SCHEMA`. `attributes` has the same rows and one column an attribute, of
    numbers, booleans or text, null where an event lacks it. The engine types each text value by itself: "21.5" is a
    number, "TRUE" a boolean, "007" and "high" are categories.
    """

    events: pl.DataFrame
    attributes: pl.DataFrame = field(default_factory=pl.DataFrame)

    def __len__(self) -> int:
        return self.events.height

    def slice(self, start: int, length: int) -> Self:
        return type(self)(self.events.slice(start, length), self.attributes.slice(start, length))

"""How to read a log whose columns or spelling are not the usual ones."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ...engine.settings import Names, Options, Zone

DateOrder = Literal["dmy", "mdy", "ymd"]
TimeUnit = Literal["s", "ms", "us", "ns", "spreadsheet"]
DecimalMark = Literal["point", "comma"]


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f'unknown encoding "{name}": use a name such as utf-8, cp1252 or utf-16') from None
    return name


Encoding = Annotated[str, AfterValidator(_encoding)]


class LogOptions(Options):
    """The log reader's part of the configuration."""

    case: str | None = Field(default=None, description="Column of case ids.")
    activity: str | None = Field(default=None, description="Column of activities, or several as COL+COL.")
    time: str | None = Field(default=None, description="Column of event times, or a date and a time as COL+COL.")
    start_time: str | None = Field(default=None, description="Column of start times, if each row is an interval.")
    end_time: str | None = Field(default=None, description="Column of end times, if each row is an interval.")
    resource: str | None = Field(default=None, description="Column that says who or what performed the event.")
    ignore: Names = Field(default=(), description="Attribute to leave out, such as one that was filled in later.")
    keep: Names = Field(default=(), description="Attribute to use although its name suggests it reveals the future.")
    timezone: Zone = Field(default="UTC", description="IANA zone of the times that name none.")
    date_order: DateOrder | None = Field(default=None, description="Order of day, month and year in 01/02/03.")
    time_unit: TimeUnit | None = Field(
        default=None, description="Unit of times that are numbers: since 1970, or a spreadsheet's days since 1900."
    )
    decimal: DecimalMark | None = Field(default=None, description="Decimal mark of numbers such as 1,234.")
    encoding: Encoding = Field(default="utf-8", description="Encoding of a CSV, TSV or JSON Lines file.")

    @model_validator(mode="after")
    def _at_most_two_times(self) -> Self:
        if self.time and self.start_time and self.end_time:
            raise ValueError("a row has one time or two: leave out `time` if you give `start_time` and `end_time`")
        return self

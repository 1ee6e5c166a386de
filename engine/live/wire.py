"""The wire format: one JSON object an event in, and one a prediction out."""

import base64
from datetime import datetime
from typing import Annotated, Literal

import msgspec
import polars as pl

from ...models.errors import InputError
from ..events import Event
from ..vocabulary import MAX_ATTRIBUTES

MAX_RECORD_BYTES = 256 << 10
MAX_NAME_LENGTH = 512
_KEPT_BYTES = 256 << 10  # of a dead letter's record

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Label = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]


class WireEvent(msgspec.Struct, forbid_unknown_fields=True):
    """Something that happened to a case. Attributes are flat, so no record is nested more than two deep."""

    case: Name | int
    activity: Name
    time: datetime
    id: Label | int | None = None
    resource: Label | int | None = None
    attributes: Annotated[dict[Name, float | bool | str | None], msgspec.Meta(max_length=MAX_ATTRIBUTES)] | None = None
    end: bool | None = False


class DeadLetter(msgspec.Struct, omit_defaults=True):
    """A record that is no event. It is kept as text, or as base64 if it is not UTF-8."""

    type: Literal["dead_letter"]
    id: str
    source: str
    position: int
    reason: str
    record: str | None = None
    record_base64: str | None = None


class Duplicate(msgspec.Struct):
    """The answer to an event whose case has had its id."""

    type: Literal["duplicate"]
    id: str
    case: str


_decode = msgspec.json.Decoder(WireEvent).decode
encode = msgspec.json.Encoder().encode


def read_event(record: bytes | None) -> Event:
    if record is None:
        raise InputError("the record is null")
    if len(record) > MAX_RECORD_BYTES:
        raise InputError(f"the record is longer than the limit of {MAX_RECORD_BYTES:,} bytes")
    try:
        wire = _decode(record.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError("the record is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)) from None
    if not 1 < wire.time.year < 9999:  # in some zone it would be no date at all
        raise InputError("the time is outside the years 2 to 9998")
    event_id, resource = (
        None if wire.id is None else str(wire.id),
        None if wire.resource is None else str(wire.resource),
    )
    return Event(str(wire.case), wire.activity, wire.time, event_id, resource, wire.attributes or {}, bool(wire.end))


def dead_letter(letter_id: str, source: str, position: int, reason: str, record: bytes | None) -> bytes:
    letter = DeadLetter("dead_letter", letter_id, source, position, reason)
    if record is not None:
        try:
            letter.record = record[:_KEPT_BYTES].decode()
        except UnicodeDecodeError:
            letter.record_base64 = base64.b64encode(record[:_KEPT_BYTES]).decode()
    return encode(letter)


def prediction_lines(frame: pl.DataFrame, ids: list[str]) -> list[bytes]:
    """`case_number` stays behind: it need not be the same when a prediction is made again after a crash."""
    time = frame["time"].dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    columns = [pl.Series("id", ids, pl.String), *(time if each.name == "time" else each for each in frame)]
    return pl.DataFrame([each for each in columns if each.name != "case_number"]).write_ndjson().encode().splitlines()

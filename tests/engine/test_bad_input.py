"""Input that cannot be used is refused with an `InputError`, and leaves no trace."""

from datetime import UTC, datetime

import polars as pl
import pytest
from pydantic import ValidationError

from foretrace.engine import Engine, Event, EventBatch, InputError

NOON = datetime(2026, 3, 28, 12, tzinfo=UTC)
GOOD = {"case": "q", "activity": "new", "time": NOON, "attributes": {"fresh": 1.0}}
SURROGATE = "bad\ud800"
WRONG_TYPES = [
    ("case", 17),
    ("case", None),
    ("activity", 5),
    ("time", "yesterday"),
    ("time", 1_700_000_000),
    ("resource", 3),
    ("id", 3),
    ("end", 2),
    ("attributes", [1]),
]


@pytest.fixture
def refuses(event):
    """Check that a call on an engine raises an error that names the cause, and changes nothing."""
    engine = Engine(outcome="ICU", idle_timeout="1h")
    engine.process_one(event("p", "a"))

    def state():
        return list(engine.vocabulary.history), [hash(array.tobytes()) for array in engine.store.arrays.values()]

    def refuses(method, argument, cause):
        before = state()
        with pytest.raises(InputError, match=cause):
            getattr(engine, method)(argument)
        assert state() == before

    return refuses


@pytest.mark.parametrize(("field", "value"), [*WRONG_TYPES, ("case", ""), ("activity", ""), ("colour", "red")])
def test_a_wrong_field_in_the_wire_form(refuses, field, value):
    refuses("process_one", GOOD | {field: value}, field)


@pytest.mark.parametrize(("field", "value"), WRONG_TYPES)
def test_a_wrong_field_in_an_event_object(refuses, field, value):
    refuses("process_one", Event(**GOOD | {field: value}), field)


@pytest.mark.parametrize("field", ["case", "activity", "time"])
def test_a_missing_field(refuses, field):
    refuses("process_one", {name: value for name, value in GOOD.items() if name != field}, field)


@pytest.mark.parametrize("value", [None, "text", [GOOD]])
def test_something_that_is_no_event(refuses, value):
    refuses("process_one", value, "cannot read the event")


@pytest.mark.parametrize("attributes", [{"x": [1]}, {"x": {"y": 1}}, {1: 2}, {"x": 10**400}])
def test_an_attribute_that_is_no_number_flag_or_text(refuses, attributes):
    refuses("process_one", GOOD | {"attributes": attributes}, "attributes")


@pytest.mark.parametrize(
    "changes",
    [
        *({field: SURROGATE} for field in ("case", "activity", "resource", "id")),
        {"attributes": {"x": SURROGATE}},
        {"attributes": {SURROGATE: 1.0}},
    ],
    ids=ascii,
)
def test_a_lone_surrogate(refuses, changes):
    refuses("process_one", GOOD | changes, "(?i)surrogate|utf-8|unicode")


@pytest.mark.parametrize("value", [None, [GOOD], pl.DataFrame([GOOD])], ids=["none", "list", "frame"])
def test_something_that_is_no_batch(refuses, value):
    refuses("process", value, "EventBatch")


@pytest.mark.parametrize("field", ["case", "activity"])
def test_a_batch_with_an_empty_name_is_refused_whole(refuses, batch_of, field):
    refuses("process", batch_of([GOOD, GOOD | {field: ""}]), "row 1 .* not empty")


def test_a_batch_with_a_nested_attribute(refuses, batch_of):
    refuses("process", batch_of([GOOD | {"attributes": {"fresh": 1.0, "doses": [1, 2]}}]), '"doses" is of type List')


def test_a_batch_with_bytes_that_are_no_text(refuses, batch_of):
    refuses("process", batch_of([GOOD | {"attributes": {"scan": b"\xff"}}]), '"scan"')


def test_a_batch_checks_its_frames(batch_of):
    events = batch_of([GOOD, GOOD]).events
    with pytest.raises(InputError, match="exactly the columns"):
        EventBatch(events.drop("id"))
    with pytest.raises(InputError, match="2 events, but 1 rows of attributes"):
        EventBatch(events, pl.DataFrame({"x": [1]}))
    with pytest.raises(InputError, match='row 1 of the batch, column "time"'):
        batch_of([GOOD, GOOD | {"time": None}])


def test_the_earliest_time_in_a_zone_east_of_greenwich_is_predicted_or_refused():
    """Some systems write an unset time as 0001-01-01, which there is before the first instant in UTC."""
    engine = Engine(timezone="Europe/Berlin")
    try:
        taken = engine.process_one(GOOD | {"time": "0001-01-01T00:00:00"}).position
    except InputError:
        taken = 0
    assert engine.counters["events"] == taken


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"horizon": "1h"}, "needs `outcome`"),
        ({"idle_timeout": "soon"}, "as a duration"),
        ({"idle_timeout": "0s"}, "greater than"),
        ({"timezone": "Mars/Olympus"}, "unknown time zone"),
        ({"max_open_cases": 0}, "max_open_cases"),
        ({"outcomes": "ICU"}, "outcomes"),
    ],
)
def test_wrong_settings(keys, cause):
    with pytest.raises((InputError, ValidationError), match=cause):
        Engine(**keys)

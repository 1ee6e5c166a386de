from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretrace.connectors import read_log
from foretrace.engine import InputError


def log_of(*times, **keys):
    return read_log(pl.DataFrame({"case": "p", "activity": "A", "time": list(times)}), **keys)


def utc(log):
    return [time.replace(tzinfo=None).isoformat(" ") for time in log.batch.events["time"]]


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T15:30:00Z",
        "2026-03-14 15:30",
        "2026-03-14T16:30:00.000+01:00",
        "2026-03-14 10:30:00-05",
        "2026-03-14 21:00:00 +0530",
        "2026-03-14 15:30:00 UTC",
        "2026/03/14 15:30:00.000",
        "14/03/2026 15:30",
        "14.3.26 15:30:00,0",
        "3/14/2026 3:30 PM",
        "14-Mar-26 15:30",
        "March 14, 2026 3:30pm",
        "Sat, 14 Mar 2026 15:30:00 GMT",
    ],
)
def test_spellings(text):
    assert utc(log_of(text)) == ["2026-03-14 15:30:00"]


def test_midnight_and_noon_on_a_twelve_hour_clock():
    assert utc(log_of("3/14/2026 12:05 AM", "3/14/2026 12:05 PM")) == ["2026-03-14 00:05:00", "2026-03-14 12:05:00"]


def test_offsets_are_converted_and_only_other_times_take_the_zone():
    log = log_of("2026-03-29T01:30:00", "2026-03-29T03:30:00", "2026-03-29T03:30:00-04:00", timezone="Europe/Madrid")
    assert utc(log) == ["2026-03-29 00:30:00", "2026-03-29 01:30:00", "2026-03-29 07:30:00"]
    assert log.notes == []


@pytest.mark.parametrize(
    ("text", "instant", "note"),
    [("2026-10-25 02:30", "2026-10-25 00:30:00", "twice"), ("2026-03-29 02:30", "2026-03-29 01:30:00", "not exist")],
)
def test_the_repeated_and_the_missing_hour_are_reported(text, instant, note):
    log = log_of(text, timezone="Europe/Madrid")
    assert utc(log) == [instant]
    assert note in log.notes[0] and 'row 1, column "time"' in log.notes[0]


@given(
    st.lists(st.datetimes(datetime(1950, 1, 1), datetime(2300, 1, 1)), min_size=1, max_size=20),
    st.sampled_from(["Europe/Madrid", "America/New_York", "Australia/Lord_Howe"]),
)
def test_wall_times_agree_with_zoneinfo_even_in_deidentified_years(times, zone):
    times = [time.replace(fold=0) for time in times]
    expected = sorted(time.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for time in times)
    for column in (times, [time.isoformat() for time in times]):
        assert log_of(*column, timezone=zone).batch.events["time"].to_list() == expected


def test_day_and_month_order_is_decided_once_a_column():
    assert utc(log_of("01/02/2026", "13/02/2026")) == ["2026-02-01 00:00:00", "2026-02-13 00:00:00"]
    assert utc(log_of("01/02/2026", "02/13/2026")) == ["2026-01-02 00:00:00", "2026-02-13 00:00:00"]
    with pytest.raises(InputError, match=r'row 3.*cannot read "02/14/2026"'):
        log_of("13/02/2026", "14/02/2026", "02/14/2026")


@pytest.mark.parametrize(
    ("text", "order", "day"),
    [("01/02/2026", "dmy", "02-01"), ("01/02/2026", "mdy", "01-02"), ("26-03-14", "ymd", "03-14")],
)
def test_an_ambiguous_order_is_asked_for(text, order, day):
    with pytest.raises(InputError, match=rf'"{text}" is ambiguous.*--date-order {order}'):
        log_of(text)
    assert utc(log_of(text, date_order=order)) == [f"2026-{day} 00:00:00"]


@pytest.mark.parametrize(
    ("number", "unit"), [(1772359200, "s"), (1772359200000, "ms"), (46082.4166666667, "spreadsheet")]
)
def test_a_number_needs_a_unit(number, unit):
    with pytest.raises(InputError, match="--time-unit"):
        log_of(number)
    assert utc(log_of(number, time_unit=unit)) == ["2026-03-01 10:00:00"]


def test_the_wrong_unit_is_refused():
    with pytest.raises(InputError, match='cannot read "1772359200000"'):
        log_of(1772359200000, time_unit="s")


def test_date_and_time_of_day_in_two_columns(read):
    assert utc(read("case,activity,Date,Time\np,A,14/03/2026,9:05\n")) == ["2026-03-14 09:05:00"]
    assert utc(read("case,activity,d,t\np,A,2026-03-14,09:05\n", time="d+t")) == ["2026-03-14 09:05:00"]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=200))
def test_ties_keep_source_order(days):
    frame = pl.DataFrame({"case": "p", "activity": range(len(days)), "time": [f"2026-03-0{day}" for day in days]})
    batch = read_log(frame.with_columns(row="activity")).batch
    expected = sorted(range(len(days)), key=days.__getitem__)
    assert batch.events["activity"].cast(int).to_list() == batch.attributes["row"].to_list() == expected

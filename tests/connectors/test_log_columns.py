from datetime import datetime

import pandas as pd
import polars as pl
import pytest

from foretrace.connectors import LogOptions, read_log
from foretrace.engine import InputError
from foretrace.engine.events import EVENT_SCHEMA
from foretrace.engine.settings import Settings


def frame(**columns):
    return pl.DataFrame({"case": "p", "activity": "A", "time": "2026-03-01", **columns})


@pytest.mark.parametrize(
    "header",
    [
        "case:concept:name,concept:name,time:timestamp,org:resource",
        "Case ID,Activity,Complete Timestamp,Resource",
        "case_id,activity_id,timestamp,resource_id",
        "CASE,ACTIVITY,TIME,RESOURCE",
    ],
)
def test_usual_names_and_opaque_ids(read, header):
    events = read(f"{header}\nNA,007,2026-03-01,null\n007,1.0,2026-03-02,\n").batch.events
    assert events.schema == EVENT_SCHEMA
    assert events.drop("time").rows() == [("NA", "007", "null", None, False), ("007", "1.0", None, None, False)]


def test_named_columns_are_not_attributes():
    log = read_log(frame(step="done", ward="B", resource="Ann"), activity="activity+Step", resource="ward")
    assert log.batch.events.select("activity", "resource").row(0) == ("A+done", "B")
    assert log.batch.attributes.to_dicts() == [{"resource": "Ann"}]


@pytest.mark.parametrize("option", ["ignore", "keep", "case", "resource", "end_time"])
def test_a_mistyped_column_lists_the_near_ones(option):
    with pytest.raises(InputError, match=rf'--{option.replace("_", "-")} names "Diagnosis".*Did you mean "Diagnose"'):
        read_log(frame(Diagnose="C"), **{option: "Diagnosis"})


def test_a_column_that_is_not_found_is_asked_for(read):
    with pytest.raises(InputError, match=r"which column is the case\? Name it with --case.*'patient'"):
        read("patient,activity,time\np,A,2026-03-01\n")


def test_what_the_finished_case_reveals_is_ignored_unless_kept():
    leaks = {"case:variant": "V1", "Variant index": 1, "(case) variant-index": 1, "case:endDate": "2026-04-01"}
    source = frame(**leaks, **{"@@case_index": 0, ".order": 1, "case:Diagnose": "C", "age": 70})
    log = read_log(source, ignore="Diagnose")
    assert log.batch.attributes.columns == ["age"]
    assert log.ignored["variant"] == log.ignored["endDate"] == "derived from the finished case"
    assert log.ignored["Diagnose"] == "named by --ignore"
    assert len(log.ignored) == 7
    assert read_log(source, keep="variant").batch.attributes["variant"].to_list() == ["V1"]


def test_an_ignored_column_gets_no_role():
    log = read_log(frame(resource="Ann", end="2026-03-02", event_id="1"), ignore=["resource", "end", "event_id"])
    assert log.batch.events.drop("time").rows() == [("p", "A", None, None, False)]


def test_the_case_prefix_stays_only_where_names_would_collide():
    attributes = read_log(frame(**{"case:cost": 9, "cost": 1, "case:age": 70})).batch.attributes
    assert attributes.to_dicts() == [{"age": 70, "case:cost": 9, "cost": 1}]


def test_only_event_id_identifies_an_event(read):
    batch = read("case,activity,time,id\np,A,2026-03-01,1\n").batch
    assert (batch.events["id"][0], batch.attributes["id"][0]) == (None, 1)
    log = read("case,activity,time,event_id\np,A,2026-03-01,1\np,B,2026-03-01,1\n")
    assert log.batch.events["id"].to_list() == ["1", "1"]
    assert "duplicates: 1" in log.notes[0]


def test_end_flags():
    assert read_log(frame(end=["", "TRUE", "0"])).batch.events["end"].to_list() == [False, True, False]
    with pytest.raises(InputError, match='row 2, column "end": cannot read "soon"'):
        read_log(frame(end=["true", "soon"]))


def test_attribute_types():
    source = frame(
        number=["1e3", "NA"],
        flag=["TRUE", "false"],
        code=["007", "12"],
        mixed=["5", "<5"],
        ion=["Na", "#N/A"],
        born=["2001-02-03 10:00+01:00", "unknown"],
        seen=[datetime(2026, 7, 1, 12), None],
        single=pl.Series([0.1, float("inf")], dtype=pl.Float32),
        never=["nan", ""],
    )
    assert read_log(source, timezone="Europe/Madrid").batch.attributes.to_dict(as_series=False) == {
        "born": ["2001-02-03T09:00:00Z", "unknown"],
        "code": ["007", "12"],
        "flag": [True, False],
        "ion": ["Na", None],
        "mixed": ["5", "<5"],
        "number": [1000, None],
        "seen": ["2026-07-01T10:00:00Z", None],
        "single": [0.1, None],
    }


def test_pandas_frames():
    source = pd.DataFrame(
        {
            "case": [7.0, 8.0],
            "activity": pd.Categorical(["A", "B"]),
            "time": pd.to_datetime(["2026-03-01 10:00", "2026-03-01 11:00"]).tz_localize("Europe/Madrid"),
            "resource": [112, None],
            "mixed": [1.5, "high"],
            "count": pd.array([None, 3], dtype="Int64"),
            "urgent": [True, None],
        }
    ).set_index("time")
    batch = read_log(source, timezone="Asia/Tokyo").batch
    assert batch.events.select("case", "resource", pl.col("time").dt.hour()).rows() == [
        ("7", "112", 9),
        ("8", None, 10),
    ]
    assert batch.attributes.rows() == [(None, "1.5", True), (3, "high", None)]


INTERVALS = """case,activity,start,end,resource,result,case:age
p,Scan,2026-03-01 10:00,2026-03-01 12:00,Ann,tumour,70
p,Lab,2026-03-01 11:00,2026-03-01 11:00,Bo,high,70
p,Stay,2026-03-01 12:00,NA,Cy,long,70
"""


def test_an_interval_is_two_events_and_its_start_does_not_reveal_its_end(read):
    batch = read(INTERVALS).batch
    assert batch.attributes.columns == ["age", "result"]
    assert batch.events.select("activity", pl.col("time").dt.hour(), "resource").hstack(batch.attributes).rows() == [
        ("Scan+start", 10, "Ann", 70, None),
        ("Lab+start", 11, "Bo", 70, None),
        ("Lab+complete", 11, "Bo", 70, "high"),
        ("Scan+complete", 12, "Ann", 70, "tumour"),
        ("Stay+start", 12, "Cy", 70, None),
    ]


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        ("Start Timestamp,Complete Timestamp", {}),
        ("start_timestamp,time:timestamp", {}),
        ("time,end", {}),
        ("from,to", {"start_time": "from", "end_time": "to"}),
        ("time,to", {"end_time": "to"}),
    ],
)
def test_names_of_intervals(read, names, keys):
    events = read(f"case,activity,{names},event_id\np,A,2026-03-01,2026-03-02,9\n", **keys).batch.events
    assert events.select("activity", pl.col("time").dt.day(), "id").rows() == [
        ("A+start", 1, "9+start"),
        ("A+complete", 2, "9"),
    ]


def test_an_end_time_is_never_an_attribute(read):
    log = read(INTERVALS, time="start")
    assert log.batch.events["activity"].to_list() == ["Scan", "Lab", "Stay"]
    assert list(log.ignored) == ["end"]


def test_an_interval_ends_after_it_starts(read):
    text = "case,activity,start,end\np,A,2026-10-25 02:50,2026-10-25 02:10\n"
    with pytest.raises(InputError, match=r'line 2, column "end": .* is before the start'):
        read(text)
    assert read(text, timezone="Europe/Madrid").batch.events["time"].diff()[1].seconds == 20 * 60


def test_options_can_be_part_of_a_larger_configuration():
    class Config(LogOptions, Settings):
        pass

    assert read_log(frame(), Config(timezone="Europe/Madrid", top_k=2)).batch.events["time"][0].hour == 23
    with pytest.raises(InputError, match="unknown encoding"):
        read_log(frame(), encoding="klingon")

import gzip
import io
import json
import random
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrace.connectors import read_log, write_log
from foretrace.engine import EventBatch, InputError
from foretrace.engine.events import EVENT_SCHEMA

WIRE = """{"case": 7, "activity": "CRP", "time": "2026-03-01T10:00:00+01:00", "id": "lab-1", \
"attributes": {"CRP": 21.5, "time": "NaN days"}}

{"case": "007", "activity": "Out", "time": "2026-03-02T10:00:00Z", \
"attributes": {"CRP": "high", "pH": NaN}, "end": true}
"""
XES = """<?xml version="1.0"?><log><!-- ward --><trace><string key="concept:name" value="p"/><event>
<string key="concept:name" value="A&amp;B"/><date key="time:timestamp" value="2026-03-01T10:00:00Z"/>
<list key="drugs"><values><int key="drug" value='1'/></values></list></event></trace></log>"""
CSV = 'case;activity;start;end;x\np;A;14/03/2026 9:00;14/03/2026 9:30;1,5\nq;"B\nC";2026-03-01;;"a""b"\n'


def test_the_wire_format(read):
    batch = read(WIRE, "ward.jsonl").batch
    assert batch.events.select("case", "id", "end").rows() == [("7", "lab-1", False), ("007", None, True)]
    assert batch.attributes.to_dicts() == [{"CRP": "21.5", "time": "NaN days"}, {"CRP": "high", "time": None}]


def test_flat_records(read):
    text = '{"case_id": "p", "activity": "A", "timestamp": "2026-03-01", "id": 1, "vitals": {"pulse": 80}}'
    batch = read(text, "ward.ndjson").batch
    assert (batch.events["id"][0], batch.attributes.to_dicts()) == (None, [{"id": 1, "vitals.pulse": 80}])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"case": "p", "activity": "A"}', 'line 4, column "time": the time is missing'),
        ('{"case": "p", "activity"}', "line 4: each line must be one JSON object"),
        ("[1]", "line 4: each line must be one JSON object"),
        ('{"case": "p", "activity": "A", "time": "2026-03-01", "attributes": 3}', "line 4: .*attributes"),
        ('{"case": "p", "activity": "A", "time": "2026-03-01"} {"case": "q"}', "line 4: each line"),
    ],
)
def test_a_bad_record_is_named_by_its_line(read, line, message):
    with pytest.raises(InputError, match=message):
        read(WIRE + line, "ward.jsonl")


words = st.text("ab é,;\t\n\"'=+-@{}\\", min_size=1, max_size=6).map(str.strip).filter(bool)
events = st.fixed_dictionaries(
    {
        "case": words | st.sampled_from(["NA", "007", "-5"]),
        "activity": words,
        "time": st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),
        "resource": st.none() | words,
        "id": st.none() | words,
        "end": st.booleans(),
        "number": st.none() | st.floats(allow_nan=False, allow_infinity=False),
        "flag": st.none() | st.booleans(),
        "text": st.none() | words,
    }
)


@pytest.mark.parametrize("name", ["log.csv", "log.tsv.gz", "log.jsonl", "log.parquet.gz"])
@settings(max_examples=30)
@given(
    rows=st.lists(events, min_size=1, max_size=6),
    label=st.sampled_from(["note", "time", "end", "id", "event_id", "Start", "case:x", "=x"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, name, rows, label):
    schema = {**EVENT_SCHEMA, "number": pl.Float64, "flag": pl.Boolean, "text": pl.String}
    table = pl.DataFrame(rows, schema=schema).sort("time", maintain_order=True)
    attributes = {"number": table["number"], "flag": table["flag"], label: table["text"]}
    path = tmp_path_factory.getbasetemp() / name
    write_log(EventBatch(table.select(EVENT_SCHEMA.names()), pl.DataFrame(attributes)), path)
    batch = read_log(path).batch
    assert batch.events.rows() == table.select(EVENT_SCHEMA.names()).rows()
    expected = {name: column.to_list() for name, column in attributes.items() if column.count()}
    assert batch.attributes.to_dict(as_series=False) == expected


def test_written_files_leave_absent_values_out_and_hold_no_formulas(tmp_path):
    events = pl.DataFrame(
        [("p", "=1+1", datetime(2026, 3, 1, tzinfo=UTC), None, None, False)], EVENT_SCHEMA, orient="row"
    )
    batch = EventBatch(events, pl.DataFrame({"CRP": [float("nan")], "base": ["-2"]}))
    write_log(batch, tmp_path / "log.csv")
    assert (tmp_path / "log.csv").read_text() == "case,activity,time,CRP,base\np,'=1+1,2026-03-01T00:00:00Z,,-2\n"
    write_log(batch, tmp_path / "log.jsonl")
    assert json.loads((tmp_path / "log.jsonl").read_text()) == {
        "case": "p",
        "activity": "=1+1",
        "time": "2026-03-01T00:00:00Z",
        "attributes": {"base": "-2"},
    }


def constant_parquet():
    file = io.BytesIO()
    pl.select(pl.repeat(True, 5_000_000).alias(f"x{i}") for i in range(8)).write_parquet(file, row_group_size=5_000_000)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bomb.csv.gz", lambda: gzip.compress(bytes(2**23)) * 200, "more than 400 bytes"),
        ("bomb.parquet", constant_parquet, "more than 400 cells"),
        ("sparse.csv", lambda: "case,activity,time" + "," * 4000 + "\n" * 100_000, "more than 400 cells"),
        ("wide.csv", lambda: "case,activity,time," + ",".join(map(str, range(5000))), "5,000 columns"),
        ("wide.jsonl", lambda: "\n".join(f'{{"{i}": 1}}' for i in range(5001)), "5,000 columns"),
        ("deep.jsonl", lambda: '{"a":' * 100_000 + "1" + "}" * 100_000, "line 1: nested more than 32"),
        ("deep.xes", lambda: "<log>" + "<list>" * 100_000, "line 1: nested more than 32"),
        ("long.xes", lambda: "<log><!--" + "x" * 2_000_000, "1,000,000 characters"),
        ("entities.xes", lambda: '<!DOCTYPE log [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><log>&b;</log>', "DOCTYPE"),
        ("star.jsonl", lambda: WIRE.replace("pH", "*"), "for a pattern"),
        ("cut.csv.gz", lambda: gzip.compress(CSV.encode())[:-9], "not a complete gzip file"),
        ("cut.parquet", lambda: b"PAR1", "not a complete Parquet file"),
        ("ward.xlsx", lambda: b"PK", "the extension gives"),
    ],
)
def test_refusals(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content(), name)


def test_a_file_that_is_not_there(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*ward\.csv: No such file"):
        read_log(tmp_path / "ward.csv")


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", CSV), ("a.jsonl", WIRE), ("a.xes", XES)], ids=["csv", "json", "xes"]
)
def test_damaged_files_are_read_or_refused_with_a_message(read, name, text):
    chance = random.Random(1)
    for _ in range(100):
        at, source = chance.randrange(len(text)), chance.randrange(len(text))
        with suppress(InputError):
            batch = read(
                text[:at] + text[source : source + chance.randrange(4)] + text[at + chance.randrange(4) :], name
            ).batch
            assert batch.events.select("case", "activity", "time").null_count().row(0) == (0, 0, 0)

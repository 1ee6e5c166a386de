import gzip
import re

import pytest

from foretrace.connectors import read_log
from foretrace.connectors.logs import files
from foretrace.engine import InputError

XES = """<?xml version="1.0" encoding="UTF-8"?>
<log xmlns="http://www.xes-standard.org/">
  <global scope="event"><string key="ward" value="UNKNOWN"/></global>
  <int key="meta" value="2"><int key="CRP" value="9"/></int>
  <trace>
    <string key="concept:name" value="NA"/>
    <!-- <event> is "what's
    done" -->
    <event>
      <string key="concept:name" value="Triage &amp; tests"/>
      <string key="Activity" value="Triage &amp; tests"/>
      <date key="time:timestamp" value="2026-03-01T10:00:00+01:00"/>
      <boolean key="urgent" value="True"/>
      <float value='21.5' key='CRP'><string key="unit" value="mg/l > 0"/></float>
      <list key="drugs"><values><string key="drug" value="é"/><string key="drug" value="b"/></values></list>
    </event>
    <event>
      <string key="concept:name" value="Release"></string>
      <string key="Activity" value="Release"/>
      <date key="time:timestamp" value="2026-03-02T10:00:00Z"/>
      <boolean key="urgent" value="0"/>
      <float key="CRP" value="NaN"/>
    </event>
    <date key="born" value="1950-01-01T00:30:00.000+01:00"/>
    <string key="Activity" value="surgery"/>
  </trace>
  <trace/>
</log>
"""
CSV = """\
case:concept:name,concept:name,time:timestamp,urgent,CRP,CRP.unit,drugs.drug,drugs.drug.2,case:born,case:Activity
NA,Triage & tests,2026-03-01 09:00:00+00:00,True,21.5,mg/l > 0,é,b,1949-12-31 23:30:00+00:00,surgery
NA,Release,2026-03-02 10:00:00+00:00,False,nan,,,,1949-12-31 23:30:00+00:00,surgery
"""


def assert_same(batch, other):
    assert batch.events.to_dicts() == other.events.to_dicts()
    assert batch.attributes.to_dicts() == other.attributes.to_dicts()


def test_xes(read):
    log = read(XES, "ward.xes")
    assert log.batch.events.select("case", "activity").rows() == [("NA", "Triage & tests"), ("NA", "Release")]
    assert log.batch.attributes.to_dict(as_series=False) == {
        "Activity": ["surgery", "surgery"],
        "born": ["1949-12-31T23:30:00Z"] * 2,
        "CRP": [21.5, None],
        "CRP.unit": ["mg/l > 0", None],
        "drugs.drug": ["é", None],
        "drugs.drug.2": ["b", None],
        "urgent": [True, False],
    }
    assert log.notes == ["Traces without events, which are not cases: 1."]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (XES, "ward.xes"),
        (gzip.compress(XES.encode()), "WARD.XES.GZ"),
        (re.sub(r"<(/?)(?=[a-z])", r"<\1xes:", XES).replace("xmlns=", "xmlns:xes="), "ward.xes"),
        ("\ufeff" + XES.replace("\n", "\r\n"), "ward.xes"),
        (XES.replace("\n", ""), "ward.xes"),
        (XES.replace("UTF-8", "UTF-16").encode("utf-16"), "ward.xes"),
        (XES.replace("UTF-8", "ISO-8859-1").encode("latin-1"), "ward.xes"),
    ],
    ids=["plain", "gzip", "prefixes", "windows", "one line", "utf-16", "latin-1"],
)
def test_the_xes_and_the_csv_of_a_log_give_the_same_stream(read, content, name):
    assert_same(read(content, name).batch, read(CSV).batch)


@pytest.mark.parametrize("size", [3, 61, 200])
def test_blocks_may_end_anywhere(read, monkeypatch, size):
    whole = read(XES, "ward.xes").batch
    monkeypatch.setattr(files, "_BLOCK_BYTES", size)
    assert_same(read(XES, "ward.xes").batch, whole)


def test_events_outside_traces(read):
    event = '<string key="case" value="p"/><string key="concept:name" value="A"/><date key="time" value="2026-03-01"/>'
    assert read(f"<log><event>{event}</event></log>", "ward.xes").batch.events.row(0)[:2] == ("p", "A")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XES.replace("2026-03-02", "2026-02-31"), 'line 17, column "time:timestamp": cannot read "2026-02-31'),
        (XES.replace("&amp;", "&"), "line 10, column 49: not well-formed"),
        (XES.removesuffix("</log>\n"), "line 28, column 1: not well-formed"),
        (XES.replace("<trace/>", "<trace><trace/></trace>"), "line 27: <trace> cannot stand here"),
        ("<pnml/>", "starts with <log>, not <pnml>"),
        ("<log/>", "no events"),
    ],
    ids=["time", "ampersand", "truncated", "misplaced", "root", "empty"],
)
def test_bad_files(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "ward.xes")


def test_sepsis(shared):
    batch = read_log(shared / "logs" / "sepsis.xes.gz", resource="org:group", ignore="Diagnose").batch
    assert (len(batch), batch.events["case"].n_unique()) == (15_214, 1_050)
    assert "NA" in batch.events["case"]
    assert batch.attributes["Hypotensie"].sum() == 54
    assert batch.events.filter(case="XJ")["activity"][:3].to_list() == [
        "ER Registration",
        "ER Triage",
        "ER Sepsis Triage",
    ]


def test_helpdesk(shared):
    log = read_log(shared / "logs" / "helpdesk.xes.gz")
    assert list(log.ignored) == ["variant", "variant-index"]
    assert log.batch.attributes.columns == ["creator", "lifecycle:transition"]

"""Exports that are easy to misread without any error."""

import pytest

from foretrace.connectors import read_log


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        (tmp_path / "log.csv").write_text("\n".join(lines))
        return read_log(tmp_path / "log.csv")

    return read


def test_a_null_event_id_is_no_id(read):
    log = read("case,activity,time,event_id", "1,a,2026-01-01,NULL", "1,b,2026-01-02,NULL", "1,c,2026-01-03,7")
    assert log.batch.events["id"].to_list() == [None, None, "7"]


def test_a_quote_that_hides_rows_is_pointed_out(read):
    log = read("case,activity,time,note", '1,a,2026-01-01,"open', "1,b,2026-01-02,x", '1,c,2026-01-03,cut 6"')
    assert 'line 2, column "note", runs over lines that look like rows' in log.notes[0]
    assert read("case,activity,time,note", '1,a,2026-01-01,"two', 'lines, as typed"').notes == []


def test_intervals_that_touch_do_not_overlap_whatever_the_order_of_rows(read):
    log = read("case,activity,start_time,end_time", "1,b,2026-01-02,2026-01-03", "1,a,2026-01-01,2026-01-02")
    assert log.batch.events["activity"].to_list() == ["a+start", "a+complete", "b+start", "b+complete"]

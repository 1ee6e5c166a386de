import polars as pl
import pytest

from foretrace.connectors import read_log, write_log
from foretrace.connectors.lifting import lift


@pytest.fixture
def run(tmp_path):
    """Lift synthetic tables, given as CSV text, by the entries in `mapping`."""

    def run(mapping, head="", **tables):
        for name, text in tables.items():
            (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
        files = "".join(f'tables.{name}.file = "{name}.csv"\n' for name in tables)
        (tmp_path / "ward.toml").write_text(f'case = "id"\n{files}{head}\n{mapping}', encoding="utf-8")
        return lift(tmp_path / "ward.toml", tmp_path)

    return run


@pytest.fixture
def story():
    """The events as (activity, "day hour:minute", *attributes)."""

    def story(lifted, *attributes, case=None):
        events = lifted.batch.events.hstack(lifted.batch.attributes[list(attributes)].get_columns())
        events = events if case is None else events.filter(case=case)
        return events.select("activity", pl.col("time").dt.to_string("%d %H:%M"), *attributes).rows()

    return story


@pytest.fixture
def reads_back(tmp_path):
    def reads_back(lifted, extension):
        write_log(lifted.batch, tmp_path / f"log.{extension}")
        log = read_log(tmp_path / f"log.{extension}")
        assert log.ignored == {}
        assert log.batch.events.equals(lifted.batch.events)
        assert log.batch.attributes.schema == lifted.batch.attributes.schema
        assert log.batch.attributes.equals(lifted.batch.attributes)

    return reads_back

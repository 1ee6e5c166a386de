"""A trained engine meets another stream."""

from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

from foretrace.connectors import ward
from foretrace.engine import Engine

TASK = {"outcome": ward.OUTCOME, "idle_timeout": "3d"}


@pytest.fixture(scope="module")
def patients():
    batch = ward.synthetic_ward(150)
    return replace(batch, events=batch.events.with_columns(id=pl.int_range(pl.len()).cast(pl.String)))


@pytest.mark.parametrize("model", [{}, {"next_model": "naive_bayes.MultinomialNB"}])
def test_on_an_earlier_stream_it_keeps_only_what_it_has_learnt(patients, model):
    engine = Engine(**TASK, **model)
    first, counters = engine.process(patients), engine.counters
    assert counters["open_cases"] > 0
    assert engine.meet(patients.events["time"][0])
    second = engine.process(patients)
    assert engine.counters == counters
    assert second.closed.drop("case_number").equals(first.closed.drop("case_number"))
    assert (first.frame["next_activity"][0], second.frame["next_activity"][0]) == (None, "Triage")


def test_a_stream_that_goes_on_keeps_its_cases(patients):
    engine = Engine(**TASK)
    assert not engine.meet(patients.events["time"][0])
    engine.process(patients.slice(0, 500))
    counters = engine.counters
    assert not engine.meet(patients.events["time"][499] - timedelta(hours=5))
    assert engine.counters == counters

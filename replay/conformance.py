"""What the background loop found during a replay: the model, the surprise over time, drifts and unusual cases."""

from dataclasses import dataclass

import polars as pl

from ..engine.discovery import Discovery
from ..engine.drift import Drift
from ..engine.refit_job import ModelVersion
from ..models.tracking import MOST_BITS

_WINDOWS = 40
_UNUSUAL_CASES = 10
_SHOWN_STEPS = 30


@dataclass(frozen=True)
class SurpriseWindow:
    """A stretch of the stream, which ends after `events` events."""

    events: int
    mean_bits: float
    impossible: float  # the share of its events that the model could not make


@dataclass(frozen=True)
class Step:
    activity: str
    bits: float | None


@dataclass(frozen=True)
class UnusualCase:
    """`excess_bits` is by how much its surprise is above that of as many average events."""

    case: str
    events: int
    excess_bits: float
    impossible_steps: int
    first_step: int  # the position of the first of `steps`, which are those around its greatest surprise
    steps: list[Step]


@dataclass(frozen=True)
class Conformance:
    """Each event is scored by the model that was in use when it came, which was fitted to earlier cases only."""

    rows: int
    mean_bits: float | None
    impossible: float | None
    over_time: list[SurpriseWindow]
    versions: list[ModelVersion]
    drifts_watched_from: int | None  # finished cases
    drifts: list[Drift]
    unusual_cases: list[UnusualCase]


def score_conformance(predictions: pl.DataFrame, discovery: Discovery) -> Conformance:
    bits = pl.col("surprise").cast(pl.Float64)
    figures = {"mean_bits": bits.mean(), "impossible": (bits >= MOST_BITS).mean()}
    scored = predictions.select("case_number", "surprise").with_row_index("row", 1).drop_nulls()
    window = pl.int_range(pl.len()) * min(_WINDOWS, max(scored.height // 100, 1)) // pl.len()
    windows = scored.group_by(window.alias("window")).agg(events=pl.col("row").max(), **figures).sort("window")
    cases = (
        scored.with_columns(excess=bits - bits.mean())
        .group_by("case_number")
        .agg(pl.col("excess").sum().round(3), impossible=(bits >= MOST_BITS).sum())
        .filter(pl.col("excess") > 0)
        .top_k(_UNUSUAL_CASES, by=["excess", "case_number"])
        .sort("excess", "case_number", descending=True)
    )
    shown = predictions.filter(pl.col("case_number").is_in(cases["case_number"].implode()))
    return Conformance(
        scored.height,
        *scored.select(**figures).row(0),
        over_time=[SurpriseWindow(*row) for row in windows.drop("window").iter_rows()],
        versions=list(discovery.versions),
        drifts_watched_from=discovery.watched_from,
        drifts=list(discovery.drifts),
        unusual_cases=[_unusual(shown.filter(case_number=number), *rest) for number, *rest in cases.iter_rows()],
    )


def _unusual(events: pl.DataFrame, excess: float, impossible: int) -> UnusualCase:
    first = max(min((events["surprise"].arg_max() or 0) - _SHOWN_STEPS // 2, events.height - _SHOWN_STEPS), 0)
    steps = events.slice(first, _SHOWN_STEPS)
    shown = [Step(*row) for row in steps.select("activity", "surprise").iter_rows()]
    return UnusualCase(events["case"][0], events["position"][-1], excess, impossible, steps["position"][0], shown)

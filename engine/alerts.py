"""Alerts: one for each episode of high risk."""

from ..models.compiled import Record, kernel, record

_CALM = 0.5  # of the threshold. An episode lasts until the risk is below this, so a wavering risk alerts once

ALERTING = record(threshold="f8", alerts="i8")
"""A threshold of 0 raises none."""


@kernel
def judge(alerting: Record, case: Record, risk: float) -> bool:
    """Whether this risk, which is NaN once the case is no longer at risk, starts an episode."""
    starts = 0 < alerting["threshold"] <= risk and not case["in_episode"] and not case["studied"]
    case["in_episode"] = starts or (case["in_episode"] and risk >= _CALM * alerting["threshold"])
    alerting["alerts"] += starts
    return starts

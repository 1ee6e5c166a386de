"""Alerts: one for each episode of high risk."""

from datetime import datetime
from typing import Literal

import msgspec
import numpy as np

from ..predictions import PredictionBatch

_CALM = 0.5  # of the threshold. An episode lasts until the risk is below this, so a wavering risk alerts once


class Alert(msgspec.Struct):
    """A case's risk has reached the threshold. `prediction` is the id of the prediction that did."""

    type: Literal["alert"]
    id: str
    prediction: str
    case: str
    position: int
    activity: str
    time: datetime
    risk: float
    threshold: float


def raise_alerts(result: PredictionBatch, ids: list[str], threshold: float, episodes: set[int]) -> list[Alert]:
    """`episodes` has the numbers of the open cases that are in one, and is kept up to date."""
    frame, alerts = result.frame, []
    numbers, risks = frame["case_number"].to_numpy(), frame["risk"].to_numpy()
    involved = episodes | set(numbers[risks >= threshold].tolist())
    for row in np.flatnonzero([number in involved for number in numbers.tolist()]).tolist():
        number, risk = int(numbers[row]), float(risks[row])
        if risk >= threshold and number not in episodes:
            episodes.add(number)
            event = {name: frame[name][row] for name in ("case", "position", "activity", "time")}
            alerts.append(
                Alert("alert", f"{ids[row]}:alert", ids[row], **event, risk=round(risk, 6), threshold=threshold)
            )
        elif not risk >= _CALM * threshold:  # which includes no longer being at risk
            episodes.discard(number)
    episodes.difference_update(result.closed["case_number"].to_list())
    return alerts

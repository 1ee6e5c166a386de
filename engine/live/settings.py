"""The live service's part of the configuration."""

from datetime import timedelta

from pydantic import Field

from ..settings import Duration, Options


class LiveSettings(Options):
    alert_threshold: float | None = Field(default=None, gt=0, le=1)
    checkpoint_every: Duration = timedelta(seconds=30)
    drain_timeout: Duration = timedelta(seconds=20)

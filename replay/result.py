"""What a replay leaves behind."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import polars as pl

from ..connectors.logs import Log
from ..engine import Engine
from .outputs import prepare, replacing
from .page import render
from .report import Report, build_report
from .scores import Run

PREDICTIONS, REPORT_JSON, REPORT_HTML = OUTPUTS = ("predictions.parquet", "report.json", "report.html")


@dataclass(frozen=True)
class Replay:
    """`predictions` and `closed` are the engine's two frames for the whole log. `engine` has learnt from all of it."""

    log: Log
    engine: Engine
    predictions: pl.DataFrame
    closed: pl.DataFrame
    run: Run

    @cached_property
    def report(self) -> Report:
        return build_report(self.log, self.engine.settings, self.run, self.predictions, self.closed)

    def write(self, folder: str | Path) -> None:
        """Write predictions.parquet, report.json and report.html. A failure leaves an earlier set as it was."""
        paths = [Path(folder, name) for name in OUTPUTS]
        prepare(*paths)
        with replacing(paths[0]) as predictions, replacing(paths[1]) as data, replacing(paths[2]) as page:
            self.predictions.write_parquet(predictions)
            data.write_bytes(msgspec.json.format(msgspec.json.encode(self.report)) + b"\n")
            page.write_text(render("replay.html", report=self.report), encoding="utf-8")

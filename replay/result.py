"""What a replay leaves behind."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import polars as pl
from markupsafe import Markup

from ..connectors.logs import Log
from ..connectors.models.drawing import draw
from ..engine import Engine
from ..models.stochastic.language import TooLargeError
from .outputs import write_together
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
        return build_report(self.log, self.engine, self.run, self.predictions, self.closed)

    def write(self, folder: str | Path) -> None:
        """Write predictions.parquet, report.json and report.html. A failure leaves an earlier set as it was."""
        report, parquet = self.report, io.BytesIO()
        with ThreadPoolExecutor(max_workers=1) as pool:  # drawing keeps only one core busy
            encoding = pool.submit(self.predictions.write_parquet, parquet)
            page = render("replay.html", report=report, drawing=_drawing(self.engine))
            encoding.result()
        contents = {
            PREDICTIONS: parquet.getvalue(),
            REPORT_JSON: msgspec.json.format(msgspec.json.encode(report)) + b"\n",
            REPORT_HTML: page.encode(),
        }
        write_together({Path(folder, name): content for name, content in contents.items()})


def _drawing(engine: Engine) -> str:
    if not (engine.discovery and engine.discovery.net):
        return ""
    try:
        return Markup(draw(engine.discovery.net))
    except TooLargeError as error:
        return f"There is no picture: {error}."

"""Time reading a log in each format, beside pm4py in the same run.

python benchmarks/reading.py LOG.xes.gz [LOG.xes.gz ...] [--check]
"""

import argparse
import logging
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pm4py
import polars as pl

from foretrace.connectors import read_log, write_log

PANDAS_READERS = {"csv": pd.read_csv, "jsonl": partial(pd.read_json, lines=True), "parquet": pd.read_parquet}


def timed(read: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = read()
    return time.perf_counter() - start, result


def pm4py_table(path: Path) -> pd.DataFrame:
    """pm4py's documented way to read a table: pandas, then `format_dataframe`."""
    frame = PANDAS_READERS[path.suffix[1:]](path)
    frame["time"] = pd.to_datetime(frame["time"], format="ISO8601", utc=True)
    return pm4py.format_dataframe(frame, case_id="case", activity_key="activity", timestamp_key="time")


def row(name: str, kind: str, events: int, ours: float, theirs: float) -> None:
    print(f"| {name} | {kind} | {events:,} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


def measure(path: Path, folder: Path, *, check: bool) -> None:
    ours, log = timed(partial(read_log, path))
    # Naming the variant keeps pm4py on its own default parser where r4pm is installed. That parser decodes each chunk
    # by itself, and as UTF-8 it stops at a character that spans two (BPIC 2013 has one).
    read_xes = partial(pm4py.read_xes, str(path), show_progress_bar=False)
    row(path.name, "xes", len(log.batch), ours, timed(partial(read_xes, variant="chunk_regex", encoding="latin-1"))[0])
    if check:
        # It also reads a boolean spelt True as false, so the content comes from the parser that is built on lxml.
        theirs, frame = timed(partial(read_xes, variant="iterparse"))
        peer = read_log(frame).batch
        same = peer.events.equals(log.batch.events) and peer.attributes.equals(log.batch.attributes)
        row(path.name, f"xes, iterparse: {'same' if same else 'DIFFERENT'}", len(log.batch), ours, theirs)
    for kind in PANDAS_READERS:
        copy = folder / f"log.{kind}"
        write_log(log.batch, copy)
        row(path.name, kind, len(log.batch), timed(partial(read_log, copy))[0], timed(partial(pm4py_table, copy))[0])


def main() -> None:
    parser = argparse.ArgumentParser(description="Time reading a log in each format, beside pm4py.")
    parser.add_argument("logs", nargs="+", type=Path, help="XES files")
    parser.add_argument("--check", action="store_true", help="also compare the content with what pm4py read")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(f"pm4py {pm4py.__version__}, polars {pl.__version__} on {pl.thread_pool_size()} threads\n")
    print("| log | format | events | Foretrace, s | pm4py, s | ratio |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for path in arguments.logs:
            measure(path, Path(folder), check=arguments.check)


if __name__ == "__main__":
    main()

"""Memory on synthetic streams: for each open case, over an endless stream, and on a wide log with long cases.

python benchmarks/memory.py
"""

import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl

from foretrace.connectors import write_log
from foretrace.engine import Engine, EventBatch
from foretrace.engine.events import EVENT_SCHEMA

RANDOM = np.random.default_rng(0)


def stream(cases: np.ndarray, activities: np.ndarray, start: int, attributes: dict[str, pl.Series]) -> EventBatch:
    events = pl.DataFrame({"case": cases, "activity": activities, "time": (start + np.arange(len(cases))) * 10**6})
    events = events.with_columns(
        pl.format("patient-{}", "case").alias("case"), resource=pl.col("activity") % 26, id=None, end=False
    )
    return EventBatch(events.cast(EVENT_SCHEMA), pl.DataFrame(attributes))


def sepsis_like(first_case: int, cases: int) -> EventBatch:
    """Sepsis's shape: 16 activities, 14 events a case, 22 flags and an age on arrival, and three lab values."""
    size = 14 * cases
    arrival, activities = pl.Series(np.arange(size) < cases), RANDOM.integers(1, 16, size)
    activities[:cases] = 0

    def where(present: pl.Series, values: np.ndarray) -> pl.Series:
        return pl.select(pl.when(present).then(pl.Series(values))).to_series()

    attributes = {f"flag {number}": where(arrival, RANDOM.random(size) < 0.3) for number in range(22)}
    attributes["age"] = where(arrival, RANDOM.integers(20, 90, size))
    attributes |= {f"lab {n}": where(pl.Series(activities == n), RANDOM.lognormal(size=size)) for n in (1, 2, 3)}
    return stream(first_case + np.arange(size) % cases, activities, 14 * first_case, attributes)


def per_open_case() -> None:
    Engine(outcome="15").process(sepsis_like(0, 10))
    tracemalloc.start()
    engine, sizes = Engine(outcome="15"), {}
    for cases in range(5_000, 200_001, 5_000):
        engine.process(sepsis_like(cases, 5_000))
        sizes[cases] = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    each = [(size - sizes[5_000]) / (cases - 5_000) for cases, size in sizes.items() if cases >= 100_000]
    print(f"Bytes for each open case, from 100,000 to 200,000 cases: {min(each):,.0f} to {max(each):,.0f}")


def endless() -> None:
    engine = Engine(outcome="15", idle_timeout="1d")
    for step in range(1, 151):
        batch = sepsis_like(step * 5_000, 5_000)
        numbers = pl.int_range(step * len(batch), (step + 1) * len(batch)).cast(pl.String)
        engine.process(EventBatch(batch.events.with_columns(id=numbers), batch.attributes.with_columns(order=numbers)))
        if step % 30 == 0:
            print(f"Peak after {engine.counters['events']:,} events: {peak(resource.RUSAGE_SELF):,.0f} MiB")


def wide_log(folder: Path) -> None:
    size, columns = 200_000, {}
    for number in range(100):
        values = pl.Series(RANDOM.integers(0, 50, size))
        kinds = (
            values * 1.5,
            "level " + values.cast(pl.String),
            values < 9,
            values.cast(pl.String).replace("7", "low"),
        )
        columns[f"attribute {number}"] = kinds[number % 4]
    write_log(stream(np.arange(size) % 100, RANDOM.integers(0, 1_000, size), 0, columns), folder / "wide.csv")


def peak(who: int) -> float:
    return resource.getrusage(who).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, because a child's peak starts from its parent's.
        subprocess.run([sys.executable, __file__, folder], check=True)
        command = [Path(sys.executable).with_name("foretrace"), "replay", f"{folder}/wide.csv", "--outcome", "999"]
        started = time.perf_counter()
        subprocess.run([*command, "--out", folder], check=True, stdout=subprocess.DEVNULL)
        print(
            "Replay of 100 cases of 2,000 events, with 1,000 activities and 100 attributes: "
            f"at most {peak(resource.RUSAGE_CHILDREN):,.0f} MiB, {time.perf_counter() - started:.1f} s"
        )
    endless()
    per_open_case()


if __name__ == "__main__":
    wide_log(Path(sys.argv[1])) if sys.argv[1:] else main()

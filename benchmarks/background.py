"""What the background loop costs: a live engine's throughput with and without it, on a log played over and over.

python benchmarks/background.py DATA [LOG ...]
"""

import time
from collections.abc import Iterator
from itertools import count

import polars as pl
from public_logs import LOGS, arguments, table

from foretrace.engine import Engine, EventBatch, Settings
from foretrace.replay import replay

SECONDS = 10.0
BATCH = 16_384


def laps(log: EventBatch) -> Iterator[EventBatch]:
    events = log.events.with_columns(end=pl.col("case").is_last_distinct())
    span = events["time"][-1] - events["time"][0]
    for lap in count():
        shifted = EventBatch(events.with_columns(pl.col("time") + lap * span), log.attributes)
        yield from (shifted.slice(start, BATCH) for start in range(0, len(log), BATCH))


def main() -> None:
    options, rows = arguments(__doc__, ["helpdesk", "bpic2012_complete", "bpic2013_incidents", "road_fines"]), []
    for name in options.names:
        log, task = LOGS[name].read(options.data), LOGS[name].task
        replayed = replay(log, Settings(**task, discovery=True))
        replayed.engine.close()
        # Each has the machine to itself, since the background process may slow a neighbouring core.
        rates, refits = [], 0
        for discovery in (False, True):
            engine, seconds = Engine(**task, discovery=discovery, live=True), 0.0
            engine.warm_up()
            for batch in laps(log.batch):
                started = time.perf_counter()
                engine.process(batch)
                seconds += time.perf_counter() - started
                if seconds > SECONDS:
                    break
            rates.append(engine.counters["events"] / seconds)
            refits = engine.counters.get("refits", 0)
            engine.close()
        rows.append(
            {
                "log": name,
                "events/s without": f"{round(rates[0], -3):,.0f}",
                "with": f"{round(rates[1], -3):,.0f}",
                "kept": f"{rates[1] / rates[0]:.0%}",
                "refits meanwhile": refits,
                "a replay's wait for refits, s": f"{replayed.run.refit_wait_seconds:.1f}",
            }
        )
    table(rows)


if __name__ == "__main__":
    main()

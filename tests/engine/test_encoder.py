"""The incremental encoder against features recomputed from the whole prefix."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from statistics import fmean
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from foretrace.engine import Engine, EventBatch, encoder
from foretrace.engine.keys import key_of
from foretrace.engine.values import typed


def reference(prefix, anchor, zone):
    steps, times = [each["activity"] for each in prefix], list(accumulate((each["time"] for each in prefix), max))
    features = {
        "position": len(prefix),
        "elapsed": (times[-1] - times[0]).total_seconds(),
        "gap": (times[-1] - times[-2:][0]).total_seconds(),
        f"hour={prefix[-1]['time'].astimezone(zone).hour}": 1,
    }
    if anchor in steps:
        features["since_anchor"] = (times[-1] - prefix[steps.index(anchor)]["time"]).total_seconds()
    if resource := prefix[-1]["resource"]:
        features[f"resource=#{key_of(resource.encode()):x}"] = 1
    features |= {f"last={' > '.join(steps[-length:])}": 1 for length in (1, 2, 3)}
    for step, count in Counter(steps).items():
        features |= {f"count:{step}": count, f"frequency:{step}": count / len(steps)}
    features |= Counter(f"transition:{first} > {second}" for first, second in pairwise(steps))

    signals, memory = defaultdict(list), encoder._TREND_MEMORY
    for each in prefix:
        for name, raw in each["attributes"].items():
            if isinstance(value := typed(raw), float):
                signals[name].append(min(max(value, -encoder._LARGEST), encoder._LARGEST))
    for name, values in signals.items():
        changes = [later - earlier for earlier, later in pairwise(values)]
        trend = sum((1 - memory) * memory**age * change for age, change in enumerate(reversed(changes)))
        statistics = {"latest": values[-1], "minimum": min(values), "maximum": max(values), "mean": fmean(values)}
        rounding = 1e-6 * max(map(abs, values)) + 1e-30
        for statistic, value in (statistics | {"trend": trend}).items():
            features[f"{statistic}:{name}"] = pytest.approx(value, abs=rounding)
        features[f"measured:{name}"] = len(values)
    return features | {"gap": pytest.approx(features["gap"])}


def categories(engine, case):
    return {name for name in engine.features(case) if name.startswith("category:")}


@pytest.mark.parametrize(("seed", "zone"), [(0, "UTC"), (1, "Europe/Madrid"), (2, "Asia/Kathmandu")])
def test_features_equal_those_of_the_whole_prefix(wild_stream, seed, zone):
    engine, prefixes = Engine(anchor="step 1", timezone=zone), defaultdict(list)
    for each in wild_stream(seed, 200, cases=4):
        if prediction := engine.process_one(each):
            prefixes[prediction.case_number].append(each)
            if not each["end"]:
                features = engine.features(each["case"])
                numbers = {name: value for name, value in features.items() if not name.startswith("category:")}
                assert numbers == reference(prefixes[prediction.case_number], "step 1", ZoneInfo(zone))


def test_a_category_counts_once_a_second_case_has_it(event):
    engine = Engine()
    for case, ward in [("p", "east"), ("p", "east"), ("q", "east"), ("r", "east"), ("s", "west"), ("t", "west")]:
        engine.process_one(event(case, "a", attributes={"ward": ward, "chart": f"chart of {case}"}))
    engine.process_one(event("q", "b"))
    assert categories(engine, "p") == categories(engine, "s") == set()
    assert categories(engine, "q") == categories(engine, "r") != categories(engine, "t")
    assert [name.partition("=")[0] for name in categories(engine, "t")] == ["category:ward"]


def test_counts_of_a_very_long_case_saturate_and_do_not_wrap(event, batch_of):
    engine = Engine(outcome="ICU")
    engine.process(EventBatch(batch_of([event("p", "a")]).events[[0] * 70_000]))
    features = engine.features("p")
    assert (features["position"], features["count:a"], features["transition:a > a"]) == (70_000, 0xFFFF, 0xFF)


def test_a_time_without_a_zone_takes_the_engines():
    engine = Engine(timezone="Europe/Madrid")
    first = engine.process_one({"case": "p", "activity": "a", "time": "2026-03-29T01:30:00"})
    engine.process_one({"case": "p", "activity": "b", "time": "2026-03-29T03:30:00"})
    assert first.time == datetime(2026, 3, 29, 0, 30, tzinfo=UTC)
    assert engine.features("p")["elapsed"] == 3600  # the clocks went forward in between


@pytest.mark.parametrize(
    ("raw", "meaning"),
    [
        *[("21.5", 21.5), ("-1e3", -1000.0), (3, 3.0), ("0", 0.0)],
        *[("007", "007"), ("Na", "Na"), ("None", "None"), ("1_0", "1_0"), ("TRUE", "true"), (False, "false")],
        *[(raw, None) for raw in ("", "NA", "null", "-inf", "1e999", float("nan"), float("inf"), 10**400, None)],
    ],
    ids=lambda value: repr(value)[:10],
)
def test_each_value_is_typed_by_itself(raw, meaning):
    assert typed(raw) == meaning


@pytest.mark.parametrize("kind", [pl.Int8, pl.UInt64, pl.Float32, pl.Decimal(5, 1), pl.String])
def test_a_number_is_the_same_in_any_column_type(event, batch_of, kind):
    engine = Engine()
    engine.process(EventBatch(batch_of([event("p", "a")]).events, pl.DataFrame({"pulse": [80]}).cast(kind)))
    assert engine.features("p")["latest:pulse"] == 80

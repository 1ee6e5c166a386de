"""How cases open and close, and the clock that times them out."""

import pytest

from foretrace.engine import Engine, Settings

YEAR = 365 * 24


@pytest.fixture
def at(event):
    return lambda hours: event("p", "a", hours)["time"]


def closings(closed):
    return closed.select("case", "reason", "time", "closed_at").rows()


@pytest.mark.parametrize("last", [{"activity": "Release A"}, {"activity": "Scan [CT]"}, {"end": True}])
def test_an_end_activity_or_flag_ends_the_case_after_its_prediction(event, batch_of, at, last):
    engine = Engine(ends=["Release *", "Scan [CT]"])
    result = engine.process(batch_of([event("p", "a"), event("q", "a"), event("p", "b", 2) | last]))
    assert result.frame["position"].to_list() == [1, 1, 2]
    assert closings(result.closed) == [("p", "ended", at(2), at(2))]
    with pytest.raises(KeyError):
        engine.features("p")


def test_another_cases_event_times_a_quiet_case_out(event, batch_of, at):
    engine = Engine(idle_timeout="5h")
    assert engine.process(batch_of([event("p", "a"), event("q", "a", 1), event("q", "b", 5)])).closed.is_empty()
    assert closings(engine.process(batch_of([event("q", "c", 5.01)])).closed) == [("p", "timeout", at(0), at(5))]


@pytest.mark.parametrize("wait", [6, YEAR])
def test_a_case_that_was_quiet_for_too_long_starts_anew(event, batch_of, at, wait):
    result = Engine(idle_timeout="5h").process(batch_of([event("p", "a"), event("p", "b", wait)]))
    assert result.frame.select("case_number", "position").rows() == [(1, 1), (2, 1)]
    assert closings(result.closed) == [("p", "timeout", at(0), at(5))]


def test_quiet_cases_close_when_the_clock_is_advanced(event, at):
    engine = Engine(idle_timeout="5h")
    assert engine.advance_clock(at(-1)).is_empty()
    for case, hours in [("p", 0), ("q", 1), ("r", 2), ("p", 3)]:
        engine.process_one(event(case, "a", hours))
    assert engine.advance_clock(at(6)).is_empty()
    assert closings(engine.advance_clock(at(7.5))) == [("q", "timeout", at(1), at(6)), ("r", "timeout", at(2), at(7))]
    assert engine.advance_clock(at(0)).is_empty()
    assert engine.counters["open_cases"] == 1


def test_without_a_timeout_no_case_times_out(event, at):
    engine = Engine()
    engine.process_one(event("p", "a"))
    assert engine.advance_clock(at(50 * YEAR)).is_empty()


def test_the_longest_idle_case_is_evicted(event, batch_of, at):
    result = Engine(max_open_cases=2).process(batch_of([event(case, "a", hours) for hours, case in enumerate("pqpr")]))
    assert closings(result.closed) == [("q", "evicted", at(1), at(3))]


def test_a_timeout_teaches_an_end_and_an_eviction_teaches_nothing(event, batch_of):
    events = [event(case, step, 10 * case + (step == "b")) for case in range(200) for step in "ab"]
    timed_out = Engine(outcome="ICU", idle_timeout="5h").process(batch_of(events)).frame
    evicted = Engine(outcome="ICU", max_open_cases=1).process(batch_of(events)).frame
    assert timed_out["end_probability"][-1] > 0.95
    assert timed_out["risk"][-1] < 0.02
    assert timed_out["remaining_seconds"][-2] == pytest.approx(3600, rel=0.05)
    assert evicted["end_probability"][-1] == evicted["end_probability"][1]
    assert evicted["risk"].n_unique() == 1
    assert evicted["remaining_seconds"].is_null().all()


def test_an_id_that_comes_back_is_a_new_case_with_nothing_of_the_old(event):
    used, fresh = Engine(outcome="ICU", anchor="ICU"), Engine(outcome="ICU", anchor="ICU")
    used.process_one(event("p", "a", resource="Ann", attributes={"pulse": 80}))
    used.process_one(event("p", "ICU", 1, end=True))
    again = used.process_one(event("p", "b", 2))
    fresh.process_one(event("p", "b", 2))
    assert (again.case_number, again.position, again.activity_probability) == (2, 1, None)
    assert again.risk is not None
    assert used.features("p") == fresh.features("p")


def test_ids_are_opaque_text(event, batch_of):
    ids = ["7", "007", "7.0", "NA", "null", " 7", "\0", "\0\0", "é", "e\u0301", "x" * 8, "x" * 9, "x" * 10_000]
    result = Engine().process(batch_of([event(case, "NA", end=end) for end in (False, True) for case in ids]))
    assert result.frame["position"].to_list() == [1] * len(ids) + [2] * len(ids)
    assert result.closed["case"].to_list() == ids


def test_an_event_id_is_a_duplicate_only_within_its_case(event):
    engine = Engine()
    assert engine.process_one(event("p", "a", id="1", end=True))
    assert engine.process_one(event("q", "a", id="1"))
    assert engine.process_one(event("p", "a", id="1", end=True)) is None
    assert (engine.counters["duplicates"], engine.counters["cases_opened"]) == (1, 2)


def test_a_late_event_is_applied_and_counted(event):
    engine = Engine()
    for step, hours in [("a", 0), ("b", 3), ("c", 3), ("d", 1)]:
        prediction = engine.process_one(event("p", step, hours))
    assert (prediction.position, engine.counters["late_events"]) == (4, 1)
    assert (engine.features("p")["elapsed"], engine.features("p")["gap"]) == (3 * 3600, 0)


@pytest.mark.parametrize("error", [50 * YEAR, -50 * YEAR])
def test_one_misdated_event_times_out_no_other_case(event, batch_of, error):
    events = [event("p", "a"), event("q", "a"), event("x", "a", error), event("p", "b", 1), event("q", "b", 2)]
    result = Engine(idle_timeout="5h").process(batch_of(events))
    assert result.closed.is_empty()
    assert result.frame["position"].to_list() == [1, 1, 1, 2, 2]


def test_quiet_cases_still_close_if_the_very_first_event_was_misdated(event, batch_of):
    events = [event("x", "a", 50 * YEAR), *(event(case, "a", 10 * case) for case in range(50))]
    engine = Engine(idle_timeout="5h")
    engine.process(batch_of(events))
    assert engine.counters["open_cases"] <= 5


def test_the_first_case_after_a_long_silence_stays_open(event, batch_of):
    events = [event("old", "a"), event("p", "a", 1500), event("q", "a", 1500 + 1), event("p", "b", 1500 + 2)]
    result = Engine(idle_timeout="5h").process(batch_of(events))
    assert result.closed["case"].to_list() == ["old"]
    assert result.frame["position"].to_list() == [1, 1, 1, 2]


def test_a_device_with_a_wrong_year_times_out_no_other_case(event, batch_of):
    misdated = [event(f"device {number}", "a", 24 * 365 * 900) for number in range(20)]
    events = [*(event(number, "a") for number in range(5)), *misdated, event(0, "b", 1)]
    result = Engine(idle_timeout="5h").process(batch_of(events))
    assert (result.closed.height, result.frame["position"][-1]) == (0, 2)


def test_a_clock_that_was_led_astray_turns_back(event, batch_of):
    astray = [event(f"early {number}", "a") for number in range(200)] + [event(name, "a", 2000) for name in "xy"]
    closed = Engine(idle_timeout="5h").process(batch_of(astray + [event(n, "a", n) for n in range(300)])).closed
    assert {str(number) for number in range(290)} <= set(closed["case"])
    assert not {"x", "y"} & set(closed["case"])


@pytest.mark.parametrize("cap", [3, 200])
def test_the_cap_on_open_cases_can_change(event, batch_of, cap):
    engine = Engine(max_open_cases=10)
    engine.process(batch_of([event(number, "a") for number in range(10)]))
    engine.adjust(Settings(max_open_cases=cap))
    engine.process(batch_of([event(number, "a") for number in range(10, 300)]))
    assert (engine.counters["open_cases"], engine.counters["cases_evicted"]) == (cap, 300 - cap)

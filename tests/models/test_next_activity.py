"""The compiled next-activity model, driven through the engine, against numpy in double precision."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

from foretrace.engine import Engine
from foretrace.engine.contexts import PRIORS
from foretrace.models import delays
from foretrace.models import next_activity as model
from foretrace.models.compiled import mix
from foretrace.models.lanes import WIDTH
from foretrace.models.next_activity import END, LANES


class Reference:
    """Tables are hashed like the model's, so that both suffer the same collisions. Delays have their own tests."""

    def __init__(self, blank):
        self.means, self.explained = np.zeros((2, model.WEIGHT_ROWS * WIDTH))
        self.counts = np.zeros(model.COUNT_ROWS * WIDTH)
        self.successors, self.labelled = defaultdict(lambda: [END]), defaultdict(list)
        self.blend = defaultdict(lambda: model._BLEND_PRIOR)
        self.delays = defaultdict(lambda: blank(delays.delays_type(LANES))[0])
        self.waiting = {}

    def places(self, rows, activity, table):
        return np.add.outer(np.array(rows, np.int64) * WIDTH, np.arange(len(self.successors[activity]))) % len(table)

    def predict(self, case, activity, contexts, tokens):
        rows = [*contexts, *(mix(token, activity) % model.WEIGHT_ROWS for token in tokens)]
        shared = model._ATTRIBUTE_VARIANCE / np.sqrt(max(1, len(tokens) / model._FULL_ATTRIBUTES))
        priors = [*PRIORS.tolist(), *[(shared, PRIORS["drift"][-1])] * len(tokens)]
        lanes, late = len(self.successors[activity]), self.delays[activity]
        counted = np.full(lanes, 1 / lanes)
        for counts in self.counts[self.places(rows[: model.COUNTED_CONTEXTS], activity, self.counts)]:
            backoff = model._BACKOFF * (np.count_nonzero(counts) + 0.01)
            counted = (counts + backoff * counted) / (counts.sum() + backoff)
        if self.labelled[activity]:
            counted = counted * late.factor[:lanes] / (counted @ late.factor[:lanes])
        gap = softmax(self.means[self.places(rows, activity, self.means)].sum(axis=0)) - counted
        chances = counted + self.blend[activity] * gap
        escape = 0.5 * (lanes - 0.5) / (sum(lane != END for _, lane in self.labelled[activity]) + 1)
        going_on = dict(zip(self.successors[activity][1:], (1 - escape) * chances[1:] / chances[1:].sum(), strict=True))
        self.waiting[case] = SimpleNamespace(
            activity=activity, rows=rows, priors=priors, counted=counted, gap=gap, chances=chances, going_on=going_on
        )
        self.waiting[case].ticket = delays.issue(late)
        return self.waiting[case]

    def learn(self, case, label):
        forecast = self.waiting.pop(case)
        activity, successors = forecast.activity, self.successors[forecast.activity]
        if label not in successors:
            successors.append(label)
        lane = successors.index(label)
        foreseen = lane < len(forecast.chances)
        if not foreseen or not forecast.going_on or forecast.chances[lane] < model._NOTHING_TO_LEARN:
            self.kalman_step(forecast, lane)
        np.add.at(self.counts, self.places(forecast.rows[: model.COUNTED_CONTEXTS], activity, self.counts)[:, lane], 1)
        self.labelled[activity].append((forecast, lane))
        delays.arrive(self.delays[activity], forecast.ticket, lane, 1.0)
        labels = len(self.labelled[activity])
        if labels < 2 * model._REVIEW_EVERY or labels % model._REVIEW_EVERY == 0 or not foreseen:
            self.choose_blend(activity)

    def kalman_step(self, forecast, lane):
        places = self.places(forecast.rows, forecast.activity, self.means)
        chances = softmax(self.means[places].sum(axis=0))
        curvature = model._CONFIDENCE_GAIN * chances * (1 - chances)
        innovation = 1 + curvature * (np.array(forecast.priors)[:, 0] @ (1 - self.explained[places]))
        for row, (prior, drift) in zip(places, forecast.priors, strict=True):
            variance = prior * (1 - self.explained[row])
            self.means[row] += variance * (np.eye(len(chances))[lane] - chances) / innovation
            self.explained[row] += curvature * variance**2 / innovation / prior - drift * self.explained[row]

    def choose_blend(self, activity):
        """Least squares of (label - counts) on (softmax - counts)."""
        late = self.delays[activity]
        alive = delays.review(late, len(self.successors[activity]))
        rows = [(each, np.eye(LANES)[lane], 1) for each, lane in self.labelled[activity]]
        rows += [(each, late.share, alive) for each in self.waiting.values() if each.activity == activity]
        gain = sum(weight * each.gap @ (label[: len(each.gap)] - each.counted) for each, label, weight in rows)
        spread = sum(weight * each.gap @ each.gap for each, _, weight in rows)
        best = (gain + model._BLEND_PRIOR * model._BLEND_PRIOR_WEIGHT) / (spread + model._BLEND_PRIOR_WEIGHT)
        self.blend[activity] = np.clip(best + model._BLEND_LEAN, 0, 1)


@pytest.mark.parametrize(("alphabet", "attributes"), [(3, 0), (4, 9), (20, 2)])
def test_forecasts_equal_the_reference(blank, alphabet, attributes):
    random, engine, reference, followers = Random(0), Engine(top_k=4), Reference(blank), Counter()
    time, compared = datetime(2026, 1, 1, tzinfo=UTC), 0
    for _ in range(400):
        case, end = str(random.randrange(6)), random.random() < 0.15
        time += timedelta(minutes=random.randrange(30))
        name = "hub" if random.random() < 0.5 else f"a{random.randrange(alphabet)}"
        values = {f"x{number}": random.choice("uv") for number in range(attributes)}
        got = engine.process_one({"case": case, "activity": name, "time": time, "attributes": values, "end": end})
        activity, arrays = engine.vocabulary.activity(name).code, engine.store.arrays
        if case in reference.waiting:
            if activity in reference.waiting[case].going_on:
                assert got.activity_probability == pytest.approx(reference.waiting[case].going_on[activity], abs=1e-4)
            reference.learn(case, activity)
            followers[name] += 1

        slot = arrays["cases"]["number"].tolist().index(got.case_number)
        tokens = [token for token in arrays["tokens"][slot].tolist() if token]
        expected = reference.predict(case, activity, arrays["prefixes"]["contexts"][slot].tolist(), tokens)
        if expected.going_on:
            compared += 1
            named = [expected.going_on[engine.vocabulary.activity(each).code] for each in got.top_activities]
            assert got.top_probabilities == pytest.approx(sorted(expected.going_on.values())[::-1][:4], abs=1e-4)
            assert got.top_probabilities == pytest.approx(named, abs=1e-4)
            assert got.end_probability == pytest.approx(expected.chances[END], abs=1e-4)
        elif followers:
            assert followers[got.next_activity] == max(followers.values())
        if end:
            reference.learn(case, END)
    assert compared > 300

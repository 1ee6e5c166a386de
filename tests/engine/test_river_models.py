import collections
import os
import random
import subprocess
import sys
import threading
from importlib.metadata import version

import msgspec
import numpy as np
import pytest
from river import datasets, stats

from foretrace.engine.river_models import build_classifier, dump_model, load_model
from foretrace.engine.settings import RiverModel
from foretrace.models.errors import InputError


def table(river, **params):
    return {"river": river, "params": params}


TREE = table("tree.HoeffdingTreeClassifier", grace_period=10, delta=0.2)
LOGISTIC = table("linear_model.LogisticRegression", optimizer=table("optim.AdaGrad", lr=0.2))
BAYES = table("naive_bayes.GaussianNB")
SCALER = table("preprocessing.StandardScaler")
RIVALS = [TREE, BAYES]
MULTICLASS = [
    TREE,
    BAYES,
    table("tree.HoeffdingAdaptiveTreeClassifier", grace_period=10, delta=0.2, drift_window_threshold=10),
    table("tree.ExtremelyFastDecisionTreeClassifier", grace_period=10, delta=0.2),
    table("tree.LASTClassifier"),
    table("tree.MondrianTreeClassifier"),
    table("forest.ARFClassifier", n_models=3, grace_period=10),
    table("forest.AMFClassifier", n_estimators=2),
    table("linear_model.SoftmaxRegression"),
    *(table(f"naive_bayes.{kind}NB") for kind in ("Bernoulli", "Categorical", "Complement", "Multinomial")),
    table("neighbors.KNNClassifier"),
    table("neighbors.KNNClassifier", engine=table("neighbors.LazySearch", window_size=30)),
    *(
        table(f"ensemble.{kind}Classifier", model=TREE, n_models=2)
        for kind in ("Bagging", "ADWINBagging", "LeveragingBagging", "AdaBoost", "ADWINBoosting", "BOLE")
    ),
    table("ensemble.SRPClassifier", n_models=3),
    table("ensemble.StackingClassifier", models=RIVALS, meta_classifier=table("linear_model.SoftmaxRegression")),
    table("ensemble.VotingClassifier", models=RIVALS),
    table("drift.DriftRetrainingClassifier", model=TREE),
    table("active.EntropySampler", classifier=TREE),
    table("imblearn.HardSamplingClassifier", classifier=TREE, size=10, p=0.2),
    table("multiclass.OneVsRestClassifier", classifier=LOGISTIC),
    table("model_selection.HoeffdingRaceClassifier", models=RIVALS),
    table("model_selection.SuccessiveHalvingClassifier", models=RIVALS, metric=table("metrics.Accuracy"), budget=200),
    table("compose.Pipeline", steps=[SCALER, TREE]),
    table("dummy.PriorClassifier"),
    table("dummy.NoChangeClassifier"),
]
BINARY = [
    LOGISTIC,
    table(
        "model_selection.BanditClassifier",
        models=RIVALS,
        metric=table("metrics.Accuracy"),
        policy=table("bandit.EpsilonGreedy", epsilon=0.2),
    ),
    *(table(f"linear_model.{name}") for name in ("AdPredictor", "ALMAClassifier", "PAClassifier", "Perceptron")),
    *(table(f"facto.{kind}Classifier", n_factors=2) for kind in ("FM", "FFM", "FwFM", "HOFM")),
    table("tree.SGTClassifier", grace_period=10),
    *(
        table(f"imblearn.Random{kind}Sampler", classifier=LOGISTIC, desired_dist={False: 0.5, True: 0.5})
        for kind in ("", "Over", "Under")
    ),
    table(
        "compose.Pipeline",
        steps=[
            table(
                "compose.TransformerUnion",
                transformers=[SCALER, table("feature_extraction.RBFSampler", n_components=3)],
            ),
            LOGISTIC,
        ],
    ),
]
# These sum over a set of labels, so with text labels their last bit follows the hash seed. Codes from 0 are exact.
SUM_OVER_A_SET = {"KNNClassifier", "HoeffdingAdaptiveTreeClassifier"}


def build(spec, multiclass=False):
    return build_classifier(RiverModel(**spec), multiclass=multiclass)


def run(model, multiclass, seed, events=100):
    """Predict, then learn, on features that come and go. Each seed brings a new feature and a new concept."""
    rng = random.Random(seed)
    names = ["crp_1", "age_1", "wait_1", "hour_1", f"new_{seed}"]
    labels = (0, 1, 2) if type(model).__name__ in SUM_OVER_A_SET else ("triage", "lab", "release")
    predictions = []
    for _ in range(events):
        x = {name: round(rng.random(), 2) + 0.01 for name in names if rng.random() < 0.85}
        signal = x.get(names[seed % 2], 0.5)
        predictions.append(sorted(model.predict_proba_one(x).items()))
        model.learn_one(x, labels[min(int(signal * 3), 2)] if multiclass else signal > 0.5)
    return repr(predictions)


@pytest.mark.parametrize(
    ("spec", "multiclass"),
    [(spec, False) for spec in MULTICLASS + BINARY] + [(spec, True) for spec in MULTICLASS],
    ids=lambda value: value["river"] if isinstance(value, dict) else ("binary", "multiclass")[value],
)
def test_a_restored_model_goes_on_like_one_never_saved(spec, multiclass):
    original, restored = build(spec, multiclass), build(spec, multiclass)
    for seed in range(3):
        restored = load_model(dump_model(restored))
        assert run(restored, multiclass, seed) == run(original, multiclass, seed)


def test_river_is_imported_on_use():
    code = "import sys, foretrace.engine.river_models; sys.exit('river' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_nested_tables_and_seeds():
    assert build(LOGISTIC).optimizer.learning_rate == 0.2
    assert build(table("river.forest.ARFClassifier")).seed == 0
    assert build(table("forest.ARFClassifier", seed=7)).seed == 7


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (table("tree.HoefdingTreeClassifier"), "such as tree.HoeffdingTreeClassifier"),
        (table("forest.ARFClasifier"), "such as forest.ARFClassifier"),
        (table("LogisticRegression"), "unknown river model"),
        (table("tree.missing.Tree"), "unknown river model"),
        (table("datasets.Phishing"), "unknown river model"),
        (table("tree.hoeffding_tree.ABC"), "unknown river model"),
        (table("tree.HoeffdingTreeClassifier", grace=3), "params are: grace_period"),
        (table("linear_model.SoftmaxRegression", optimizer="adam"), "check its params"),
        (table("linear_model.SoftmaxRegression", optimizer={"river": "optim.SGD", "lr": 1}), "write it as"),
        (table("linear_model.LinearRegression"), "not a classifier"),
        (table("optim.SGD"), "not a classifier"),
        (table("compose.Pipeline", steps=[SCALER]), "not a classifier"),
        (table("compose.Pipeline"), "not a classifier"),
        (table("multiclass.OneVsOneClassifier", classifier=LOGISTIC), "no probabilities"),
        (table("multiclass.OutputCodeClassifier", classifier=LOGISTIC, code_size=4), "no probabilities"),
        (table("neighbors.KNNClassifier", engine=table("neighbors.SWINN")), "use neighbors.LazySearch"),
        (LOGISTIC, "OneVsRestClassifier"),
        (table("compose.Pipeline", steps=[SCALER, LOGISTIC]), "OneVsRestClassifier"),
    ],
)
def test_bad_configuration_says_how_to_mend_it(spec, message):
    with pytest.raises(InputError, match=message):
        build(spec, multiclass=True)


def test_values_keep_their_types():
    values = [2**70, -0.0, float("nan"), b"x", (1, ("a",)), {1}, frozenset({2}), {(1, 2): None}, np.float32(0.1)]
    values += [np.arange(6).reshape(2, 3).T, collections.deque([1], 3), collections.Counter("aab")]
    assert repr(load_model(dump_model(values))) == repr(values)


def test_shared_references_cycles_and_generators():
    inner, rng = [], np.random.default_rng(1)
    loop = (inner, inner, rng)
    inner.append(loop)
    restored = load_model(dump_model(loop))
    assert restored[0] is restored[1]
    assert restored[0][0] is restored
    assert restored[2].random() == rng.random()


@pytest.mark.parametrize(
    "part", [lambda: 0, os.getcwd, [].append, threading.Lock(), datasets.Phishing(), np.array([None]), stats]
)
def test_foreign_parts_are_not_saved(part):
    with pytest.raises(InputError, match="cannot save"):
        dump_model([part])


def record(*steps):
    return msgspec.msgpack.encode({"format": 1, "river": "0.1.0", "steps": steps, "model": [0]})


MEAN = [[0, "name", [stats.Mean.__module__, "Mean"]], [0, "new", [[0]]]]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([[0, "name", ["os", "getcwd"]]], "not a class or function"),
        ([[0, "name", ["builtins", "getattr"]]], "not a class or function"),
        ([[0, "name", ["river.datasets.phishing", "Phishing"]]], "not a class or function"),
        ([[0, "name", ["river.drift.datasets.base", "ChangePointFileDataset"]]], "not a class or function"),
        ([[0, "name", ["river.tree.hoeffding_tree", "io.StringIO"]]], "not a class or function"),
        ([[0, "name", ["river.stats.mean", "Mean.update.__globals__"]]], "not a class or function"),
        ([[0, "name", ["river.stats.mean", "Renamed"]]], "river 0.1.0 into river"),
        ([*MEAN, [0, "method", [[1], "__setstate__"]]], "not a method"),
        ([*MEAN, [0, "method", [[1], "mutate"]]], "not a method"),
        ([*MEAN, [0, "method", [[1], "get"]], [0, "call", [[2]]]], "not a class"),
        ([*MEAN, [0, "dict", []], [1, 0, [2], [], []]], "no contents"),
        ([*MEAN, [0, "dict", []], [1, 2, None, [], [["__deepcopy__", 1]]], [1, 1, [2], [], []]], "special attribute"),
        ([[0, "scalar", ["O", bytes(8)]]], "not numeric"),
        ([[0, "tuple", [[5]]]], "cannot load"),
    ],
)
def test_foreign_parts_are_not_loaded(steps, message):
    with pytest.raises(InputError, match=message):
        load_model(record(*steps))


@pytest.mark.parametrize("data", [b"", b"text", dump_model([1.0])[:-3], msgspec.msgpack.encode({"format": 2})])
def test_other_bytes_are_refused(data):
    with pytest.raises(InputError, match="not a saved river model"):
        load_model(data)


def test_a_model_from_another_version_loads_with_rivers_warning():
    model = build(LOGISTIC)
    run(model, False, 0)
    data = dump_model(model)
    assert msgspec.msgpack.decode(data)["river"] == version("river")
    with pytest.warns(Warning, match="version"):
        restored = load_model(data.replace(version("river").encode(), b"9" * len(version("river"))))
    assert run(restored, False, 1) == run(model, False, 1)

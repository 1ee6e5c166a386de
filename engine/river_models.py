"""Any river classifier, built from its configuration. river itself is imported on use."""

import importlib
import inspect
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, cast

from ..models.errors import InputError
from .river_state import dump_model, is_modelling, load_model
from .settings import RiverModel

if TYPE_CHECKING:
    from river.base import Classifier

__all__ = ["build_classifier", "dump_model", "load_model"]

_EXAMPLE = "tree.HoeffdingTreeClassifier"
# SWINN keeps part of its graph in a class attribute, which all models in the process share and no snapshot holds.
# It is also KNNClassifier's default engine, so an exact search over a window as long takes its place.
_KNN_ENGINE = {"river": "neighbors.LazySearch", "params": {"window_size": 1000}}


def build_classifier(spec: RiverModel, *, multiclass: bool) -> "Classifier":
    """An untrained classifier that gives probabilities and can be saved, or an `InputError` saying why not.

    Among the parameters, a table such as `{river = "optim.AdaGrad", params = {lr = 0.2}}` is a river object too.
    A `seed` that is left out is 0.

    Teach it booleans, or codes counted from 0 as the labels first appear. Text labels work too, but a few classifiers
    sum over a set of them, whose order differs between processes and so changes the last bit of a probability.
    """
    from river.base import Classifier
    from river.base.estimator import unwrap_estimator
    from river.compose import Pipeline

    model = _build(spec.river, spec.params)
    empty = type(model) is Pipeline and not model.steps
    if empty or not isinstance(unwrap_estimator(model), Classifier):
        raise InputError(f"river model {spec.river} is not a classifier, nor a pipeline ending in one: try {_EXAMPLE}")
    if multiclass and not model._multiclass:
        raise InputError(
            f"river model {spec.river} tells only two classes apart: "
            f"make it the `classifier` of multiclass.OneVsRestClassifier, or try {_EXAMPLE}"
        )
    _rehearse(spec, ("a", "b", "c") if multiclass else (False, True))
    return cast("Classifier", model)


def _rehearse(spec: RiverModel, labels: tuple[str | bool, ...]) -> None:
    """Use a spare copy once: river checks few parameters up front, and a failure should not wait for the stream."""
    model = _build(spec.river, spec.params)
    try:
        for number, label in enumerate(labels * 2):
            model.learn_one({"x": number + 1.0, "y": 1.0}, label)
        model.predict_proba_one({"x": 1.0, "y": 1.0})
    except NotImplementedError:
        raise InputError(f"river model {spec.river} gives no probabilities: try one that does, as {_EXAMPLE}") from None
    except Exception as error:
        raise InputError(f"river model {spec.river} fails on a trial example ({error!r}): check its params") from error
    load_model(dump_model(model))


def _build(name: str, params: dict[str, Any]) -> Any:
    cls = _find_class(name)
    if cls.__name__ == "SWINN":
        raise InputError(f"river model {name} cannot be restored exactly from a snapshot: use neighbors.LazySearch")
    if cls.__name__ == "KNNClassifier":
        params = {"engine": _KNN_ENGINE, **params}
    accepted = inspect.signature(cls).parameters
    keywords = {key: _build_value(value) for key, value in params.items()}
    if "seed" in accepted:
        keywords.setdefault("seed", 0)
    starred = next((key for key, each in accepted.items() if each.kind is each.VAR_POSITIONAL), "")
    try:
        return cls(*keywords.pop(starred, ()), **keywords)
    except Exception as error:
        raise InputError(f"river model {name}: {error}. Its params are: {', '.join(accepted) or 'none'}") from error


def _build_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_build_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "river" not in value:
        return {key: _build_value(item) for key, item in value.items()}
    name, params = value["river"], value.get("params", {})
    if value.keys() - {"river", "params"} or not isinstance(name, str) or not isinstance(params, dict):
        raise InputError(f'river model {name}: write it as {{river = "optim.AdaGrad", params = {{lr = 0.2}}}}')
    return _build(name, params)


def _find_class(name: str) -> type:
    module, _, class_name = f"river.{name.removeprefix('river.')}".rpartition(".")
    try:
        members = vars(importlib.import_module(module)) if is_modelling(module) else {}
    except ImportError:
        members = {}
    classes = {key: cls for key, cls in members.items() if inspect.isclass(cls) and is_modelling(cls.__module__)}
    if class_name in classes:
        return classes[class_name]
    close = get_close_matches(class_name, classes, n=1)
    example = f"{module.removeprefix('river.')}.{close[0]}" if close else _EXAMPLE
    raise InputError(f'unknown river model "{name}": name a class of river\'s modelling packages, such as {example}')

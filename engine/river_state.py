"""A river model as data: the steps that rebuild its object graph from a closed set of parts.

A pickle may name any callable. Here a record can name only plain containers and what river's modelling packages
themselves define, and both directions go through the same checks, so that what cannot be loaded is never saved.
"""

import copy
import copyreg
import functools
import importlib
import inspect
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from types import BuiltinMethodType, MethodType
from typing import Any, Literal

import msgspec
import numpy as np

from ..models.errors import InputError

# The rest of river reads files, downloads data, wraps other frameworks, or has no part in a classifier.
_PACKAGES = {
    *("_river_rust", "active", "anomaly", "bandit", "base", "compose", "covariance", "drift", "dummy", "ensemble"),
    *("facto", "feature_extraction", "feature_selection", "forest", "imblearn", "linear_model", "metrics"),
    *("model_selection", "multiclass", "naive_bayes", "neighbors", "optim", "preprocessing", "proba", "rules"),
    *("sketch", "stats", "tree", "utils"),
}
_BARRED_MODULES = ("datasets", "envs", "evaluate", "pandas", "dataframe", "test", "conftest", "__")
_PLAIN_TYPES = (bool, int, float, str, tuple, list, set, frozenset, dict, Counter, OrderedDict, defaultdict, deque)
# river's default factories use `deepcopy` to give each label or group its own optimiser or statistic.
_PLAIN = {(part.__module__, part.__qualname__): part for part in (*_PLAIN_TYPES, random.Random, copy.deepcopy)}
_NEW = vars(copyreg)["__newobj__"]

# A value stands for itself, except that `[n]` is what the nth `_Make` step made. msgspec has no union of
# `str` and `bytes` to type it with.
_Value = Any


class _Make(msgspec.Struct, array_like=True, tag=0):
    kind: str
    args: list[_Value]


class _Fill(msgspec.Struct, array_like=True, tag=1):
    """The contents of an object. They come after the object is made, so that they can refer back to it."""

    target: int
    state: _Value
    items: list[_Value]
    pairs: list[tuple[_Value, _Value]]


class _Record(msgspec.Struct):
    format: Literal[1]
    river: str
    steps: list[_Make | _Fill]
    model: _Value


def dump_model(model: object) -> bytes:
    """The model's whole state as MessagePack. Raises `InputError` if it holds anything that could not be loaded."""
    writer = _Writer()
    try:
        root = writer.write(model)
        return msgspec.msgpack.encode(_Record(1, _river_version(), writer.steps, root))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"cannot save the river model: {error}. Configure it without that part") from error


def load_model(data: bytes) -> Any:
    """The model that `dump_model` was given. One saved by another river loads if its classes still exist."""
    try:
        record = msgspec.msgpack.decode(data, type=_Record)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"not a saved river model ({error}): use another snapshot") from error
    try:
        return _rebuild(record)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # river's Rust classes panic on damaged state, and a panic is no `Exception`
        raise InputError(
            f"cannot load a model saved by river {record.river} into river {_river_version()}: {error}. "
            "Use the version that saved it, or another snapshot"
        ) from error


def is_modelling(module: str) -> bool:
    """Whether a module is in one of river's modelling packages. Ask before importing it."""
    root, _, rest = module.partition(".")
    parts = rest.split(".")
    return root == "river" and parts[0] in _PACKAGES and not any(part.startswith(_BARRED_MODULES) for part in parts)


def _river_version() -> str:
    return importlib.import_module("river").__version__


def _is_river_code(part: Any) -> bool:
    if not (inspect.isclass(part) or inspect.isroutine(part)):
        return False
    module = getattr(part, "__module__", None) or ""
    # Special methods and the reflection in `base.base` reach attributes by name, which would lead out of river.
    return is_modelling(module) and module != "river.base.base" and not part.__name__.startswith("__")


def _named(module: str, name: str) -> Any:
    if (module, name) in _PLAIN:
        return _PLAIN[module, name]
    if is_modelling(module):
        part: Any = importlib.import_module(module)
        for word in name.split("."):
            part = getattr(part, word, None)
        # Only the name under which it was defined counts: a module also holds all that it imports.
        if _is_river_code(part) and (part.__module__, part.__qualname__) == (module, name):
            return part
    raise ValueError(f"{module}.{name} is not a class or function of river's modelling packages")


def _method(owner: Any, name: str) -> Any:
    # Looked up on the class, since the owner may not be filled yet.
    cls = owner if inspect.isclass(owner) else type(owner)
    function = getattr(cls, name, None)
    if not _is_river_code(function):
        raise ValueError(f"{cls.__name__}.{name} is not a method of river's modelling packages")
    return function if inspect.ismethod(function) else MethodType(function, owner)  # pyright: ignore[reportArgumentType]


def _class(cls: Any) -> Any:
    if not inspect.isclass(cls):
        raise ValueError(f"a {type(cls).__name__} is not a class")
    return cls


def _dtype(code: str) -> np.dtype:
    if np.dtype(code).kind not in "biuf":
        raise ValueError(f"an array of {np.dtype(code)} is not numeric")
    return np.dtype(code)


def _random_state(state: tuple) -> np.random.RandomState:
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _generator(state: dict) -> np.random.Generator:
    generator = np.random.default_rng(0)
    generator.bit_generator.state = state
    return generator


_MAKERS: dict[str, Callable[..., Any]] = {
    "name": _named,
    "method": _method,
    "call": lambda cls, *args: _class(cls)(*args),
    "new": lambda cls, *args: _class(cls).__new__(cls, *args),
    "partial": lambda function, args, keywords: functools.partial(function, *args, **keywords),
    "int": lambda digits: int(digits, 16),
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "list": lambda: [],
    "dict": lambda: {},
    "array": lambda code, shape, order, data: np.frombuffer(data, _dtype(code)).reshape(shape, order=order).copy(order),
    "scalar": lambda code, data: np.frombuffer(data, _dtype(code))[0],
    "random_state": _random_state,
    "generator": _generator,
}
# Filling a class or a function would change it for the whole process.
_FILLABLE = {"call", "new", "list", "dict"}


def _take_apart(value: Any) -> tuple[Any, ...]:
    """A key of `_MAKERS` and its arguments, then any state, items and pairs, as in `object.__reduce__`."""
    cls = type(value)
    if cls is int:
        return "int", (hex(value),)
    if cls in (tuple, set, frozenset):
        return cls.__name__, value
    if cls is list:
        return "list", (), None, value
    if cls is dict:
        return "dict", (), None, None, value.items()
    if cls is functools.partial:
        return "partial", (value.func, value.args, value.keywords)
    if cls is np.ndarray:
        order = "F" if np.isfortran(value) else "C"  # the layout decides the order of sums, and so their last bits
        return "array", (_dtype(value.dtype.str).str, value.shape, order, value.tobytes(order))
    if isinstance(value, np.generic):
        return "scalar", (_dtype(value.dtype.str).str, value.tobytes())
    if cls is np.random.RandomState:
        return "random_state", (value.get_state(),)
    if cls is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
        return "generator", (value.bit_generator.state,)
    if cls is MethodType:
        _method(value.__self__, value.__name__)
        return "method", (value.__self__, value.__name__)
    if inspect.isclass(value) or inspect.isfunction(value) or cls is BuiltinMethodType:
        _named(str(value.__module__), value.__qualname__)
        return "name", (value.__module__, value.__qualname__)
    _named(cls.__module__, cls.__qualname__)
    maker, args, *contents = value.__reduce_ex__(4)
    return ("new", args, *contents) if maker is _NEW else ("call", (_class(maker), *args), *contents)


class _Writer:
    def __init__(self) -> None:
        self.steps: list[_Make | _Fill] = []
        # Holding each object keeps its id from being reused by a later temporary.
        self._made: dict[int, tuple[int, object]] = {}

    def write(self, value: Any) -> _Value:
        if value is None or type(value) in (bool, float, str, bytes) or (type(value) is int and abs(value) < 2**63):
            return value
        if id(value) not in self._made:
            self._add(value, *_take_apart(value))
        return [self._made[id(value)][0]]

    def _add(self, value: Any, kind: str, args: Any, state: Any = None, items: Any = None, pairs: Any = None) -> None:
        make = _Make(kind, [self.write(arg) for arg in args])
        if id(value) in self._made:  # one of the arguments led back to it
            return
        number = len(self._made)
        self._made[id(value)] = number, value
        self.steps.append(make)
        fill = _Fill(
            number,
            self.write(state),
            [self.write(item) for item in items or ()],
            [(self.write(key), self.write(item)) for key, item in pairs or ()],
        )
        if state is not None or fill.items or fill.pairs:
            self.steps.append(fill)


def _rebuild(record: _Record) -> Any:
    made: list[Any] = []
    kinds: list[str] = []

    def read(value: _Value) -> Any:
        return made[value[0]] if isinstance(value, list) else value

    for step in record.steps:
        if isinstance(step, _Make):
            made.append(_MAKERS[step.kind](*map(read, step.args)))
            kinds.append(step.kind)
            continue
        if kinds[step.target] not in _FILLABLE:
            raise ValueError(f"a {kinds[step.target]} has no contents")
        target = made[step.target]
        for item in step.items:
            type(target).append(target, read(item))
        for key, item in step.pairs:
            target[read(key)] = read(item)
        if step.state is not None:
            _set_state(target, read(step.state))
    return read(record.model)


def _set_state(target: Any, state: Any) -> None:
    for part in state if isinstance(state, tuple) else (state,):
        # An attribute such as `__deepcopy__` would replace what the class does.
        if isinstance(part, dict) and any(str(name).startswith("__") for name in part):
            raise ValueError(f"the state of a {type(target).__name__} sets a special attribute")
    if hasattr(type(target), "__setstate__"):
        type(target).__setstate__(target, state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(target).update(attributes)
    for name, value in slots.items():
        object.__setattr__(target, name, value)

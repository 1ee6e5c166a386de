"""Mappings from files, and those that come with the package."""

from os import PathLike
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ...models.errors import InputError
from ..toml_files import read_toml
from .mapping import Mapping

BUILT_IN = {name: Path(__file__).with_name("templates") / f"{name}.toml" for name in ("mimic-iv", "divine", "cdsl")}


def template(name: str) -> str:
    """The text of a built-in mapping, with its comments."""
    if name not in BUILT_IN:
        raise InputError(f'"{name}" is not a built-in mapping: use {", ".join(BUILT_IN)}')
    return BUILT_IN[name].read_text(encoding="utf-8")


def load_mapping(source: str | PathLike[str]) -> Mapping:
    """`source` is the name of a built-in mapping, or a TOML file."""
    path = BUILT_IN[source] if isinstance(source, str) and source in BUILT_IN else Path(source)
    if not path.exists():
        raise InputError(f"{source}: no such file, and not a built-in mapping ({', '.join(BUILT_IN)})")
    try:
        mapping = Mapping.model_validate(read_toml(path))
    except ValidationError as error:
        # pydantic also finds a list too short when all its entries are wrong.
        problems = [each for each in error.errors() if each["type"] != "too_short"] or error.errors()
        raise InputError("\n".join(f"{source}, {_describe(problem)}" for problem in problems)) from None
    mapping._name = str(source)
    return mapping


def _describe(problem: ErrorDetails) -> str:
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])[1:]
    message = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
    return f'key "{key}": {message}' if key else message

"""A log's variants and how often each occurs."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from ...models.stochastic.language import Language
from ..logs import Log, LogOptions, read_log
from .ebi import read_slang

if TYPE_CHECKING:
    import pandas as pd

LANGUAGE_SUFFIX = ".slang"
LogSource: TypeAlias = "str | PathLike[str] | pl.DataFrame | pd.DataFrame | Log | Language"


def read_language(source: LogSource, options: LogOptions | None = None, **keys: Any) -> Language:
    """The variants of a `.slang` file, of a `Log`, or of whatever `read_log` takes, with the same options."""
    if isinstance(source, Language):
        return source
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() == LANGUAGE_SUFFIX:
        return read_slang(Path(source))
    events = (source if isinstance(source, Log) else read_log(source, options, **keys)).batch.events
    # As in the engine, an event that repeats an id within its case is a duplicate.
    distinct = events.lazy().filter(pl.col("id").is_null() | pl.struct("case", "id").is_first_distinct())
    traces = distinct.group_by("case", maintain_order=True).agg("activity")
    counted = traces.group_by("activity", maintain_order=True).len().sort("len", descending=True, maintain_order=True)
    variants, cases = counted.collect().get_columns()
    return Language(tuple(map(tuple, variants.to_list())), cases.to_numpy().astype(np.float64))

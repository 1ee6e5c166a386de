"""Keeping spreadsheets from running exported text as a formula, in a way that reading undoes."""

import polars as pl

from ...engine.values import NUMBER


def escape(text: pl.Series) -> pl.Series:
    return text.zip_with(text.str.contains(NUMBER), text.str.replace(r"^('*\s*[=+\-@])", "'$1"))


def unescape(text: pl.Series) -> pl.Series:
    return text.str.replace(r"^'('*\s*[=+\-@])", "$1") if text.str.starts_with("'").any() else text

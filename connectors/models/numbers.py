"""Counts and weights, as model files spell them."""

import math

from ...models.errors import InputError

MAX_TOKENS = 1_000  # a transition lists a place once for each token that it moves


def read_count(text: str, what: str, where: str, most: int = 10**9) -> int:
    digits = text.strip()
    if not (digits.isdecimal() and len(digits) < 20 and int(digits) <= most):
        raise InputError(f"{where}: {what} must be a whole number from 0 to {most:,}, not {quoted(text)}")
    return int(digits)


def read_weight(text: str, what: str, where: str) -> float:
    """A decimal or a fraction, whose two integers may be far beyond the range of a float."""
    above, slash, below = text.partition("/")
    try:
        weight = int(above) / int(below) if slash else float(text)
    except (ValueError, ArithmeticError):
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise InputError(f"{where}: {what} must be a number from 0 up, such as 0.25 or 1/4, not {quoted(text)}")
    return weight


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}…")

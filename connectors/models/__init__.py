"""Stochastic models and languages in files."""

from .files import read_model
from .languages import read_language

__all__ = ["read_language", "read_model"]

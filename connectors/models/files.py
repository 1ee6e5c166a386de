"""A model's file, in the format that its extension names."""

from os import PathLike
from pathlib import Path

from ...models.stochastic.net import StochasticNet
from .ebi import read_slpn
from .pnml import read_pnml


def read_model(path: str | PathLike[str]) -> StochasticNet:
    path = Path(path)
    return read_slpn(path) if path.suffix.lower() == ".slpn" else read_pnml(path)

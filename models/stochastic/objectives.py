"""What a fit minimises: a loss as a function of each variant's ln q, with its slopes."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ..compiled import Array
from .language import Language
from .measures import kld, restricted, uemsc
from .transport import Transport

Objective = Literal["kld", "remd", "uemsc"]

Loss = Callable[[Array], tuple[float, Array]]
"""From ln q to the loss and its derivative by each ln q."""


def kld_loss(language: Language, fits: Array) -> Loss:
    """The KLD from the cases that fit. No choice of parameters helps the others."""
    p = language.weights * fits / language.weights[fits].sum()
    return lambda log_q: (kld(p[fits], log_q[fits]), -p)


def remd_loss(language: Language) -> Loss:
    p, transport = language.frequencies, Transport(language.variants)

    def loss(log_q: Array) -> tuple[float, Array]:
        q = restricted(log_q)
        distance, potentials = transport.solve(p, q)
        return distance, q * (potentials - q @ potentials)

    return loss


def uemsc_loss(language: Language) -> Loss:
    """1 - uEMSC."""
    p = language.frequencies

    def loss(log_q: Array) -> tuple[float, Array]:
        q = np.exp(log_q)
        return 1 - uemsc(p, log_q), -q * (q < p)

    return loss

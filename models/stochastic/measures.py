"""How closely a model, or another log, matches a log.

The functions take two arrays over the log's variants: `p`, their frequencies, and `log_q`, the natural logarithms of
their probabilities in the model. A variant that the model cannot produce has -inf there and is called unfit.
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from ..compiled import Array
from ..errors import InputError
from .language import Language, StochasticModel, TooLargeError, Trace
from .transport import Transport

_ROUNDING = 1e-14


class Gap(msgspec.Struct, frozen=True):
    """A variant that is commoner in the log (`p`) than in the model (`q`). All the p - q sum to 1 - uEMSC."""

    trace: Trace
    p: float
    q: float
    fits: bool  # tells a `q` that is 0 from one too small for a float


class Conformance(msgspec.Struct, frozen=True):
    """Every number is finite. A measure without a value is None, and `reasons` says why under its name.

    One unfit variant makes KLD and cross-entropy infinite, so both are then None: leaving such variants out would
    reward a model for refusing the hard ones. Entropic relevance is the counterpart that charges for them.
    """

    uemsc: float  # 1 is best
    entropic_relevance: float  # bits a case; lower is better
    jensen_shannon: float  # 1 is best
    remd: float | None  # 0 is best
    kld: float | None  # nats; 0 is best
    cross_entropy: float | None  # nats; at best the log's entropy
    fitting_cross_entropy: float | None  # among the cases that fit; compare it only at equal `unfit_mass`
    unfit_mass: float
    unfit_variants: int
    gaps: tuple[Gap, ...]  # the widest first
    reasons: dict[str, str]


def conformance(
    language: Language, other: StochasticModel | Language, *, gaps: int = 10, with_remd: bool = True
) -> Conformance:
    """Compare a log with a model or a second log. rEMD costs far more than the rest, and can be left out."""
    return conformance_of(language, log_probabilities(other, language.variants), gaps=gaps, with_remd=with_remd)


def conformance_of(language: Language, log_q: Array, *, gaps: int = 10, with_remd: bool = True) -> Conformance:
    """Like `conformance`, from the ln q of each variant."""
    if not language.variants:
        raise InputError("The log has no cases, so there is nothing to compare.")
    p, fits = language.frequencies, np.isfinite(log_q)
    unfit_variants, unfit_mass = unfit(p, log_q)
    reasons: dict[str, str] = {}
    if unfit_variants:
        reasons["kld"] = reasons["cross_entropy"] = (
            f"It is infinite: {unfit_variants:,} of {len(p):,} variants, {100 * unfit_mass:.3g}% of the cases, "
            "do not fit."
        )
    distance = None
    if not fits.any():
        reasons["remd"] = reasons["fitting_cross_entropy"] = "No variant fits."
    elif not with_remd:
        reasons["remd"] = "It was not asked for."
    else:
        try:
            distance = remd(p, log_q, language.variants)
        except TooLargeError as error:
            reasons["remd"] = str(error)
    return Conformance(
        uemsc=uemsc(p, log_q),
        entropic_relevance=entropic_relevance(p, log_q, language.variants),
        jensen_shannon=jensen_shannon(p, log_q),
        remd=distance,
        kld=None if unfit_variants else kld(p, log_q),
        cross_entropy=None if unfit_variants else cross_entropy(p, log_q),
        fitting_cross_entropy=cross_entropy(p[fits] / p[fits].sum(), log_q[fits]) if fits.any() else None,
        unfit_mass=unfit_mass,
        unfit_variants=unfit_variants,
        gaps=widest_gaps(p, log_q, language.variants, gaps),
        reasons=reasons,
    )


def log_probabilities(source: StochasticModel | Language, traces: Sequence[Trace]) -> Array:
    """ln q of each trace in a model, or in a log."""
    if isinstance(source, Language):
        known = dict(zip(source.variants, np.log(source.frequencies), strict=True))
        return np.array([known.get(trace, -np.inf) for trace in traces], np.float64)
    return source.unfold(traces).log_probabilities(source.parameters)


def unfit(p: Array, log_q: Array) -> tuple[int, float]:
    """The number of variants that do not fit, and their share of the cases."""
    missing = p[~np.isfinite(log_q)]
    return len(missing), float(missing.sum() / p.sum())


def cross_entropy(p: Array, log_q: Array) -> float:
    """-Σ p ln q, in nats. Infinite if a variant does not fit."""
    return max(0.0, float(-(p @ log_q)))


def kld(p: Array, log_q: Array) -> float:
    """The Kullback-Leibler divergence Σ p ln(p / q), in nats. Infinite if a variant does not fit."""
    return max(0.0, float(p @ (np.log(p) - log_q)))


def uemsc(p: Array, log_q: Array) -> float:
    """Unit earth movers' stochastic conformance, 1 - Σ max(p - q, 0)."""
    # The same sum, in a form that keeps its digits when it is near 0.
    return min(1.0, float(np.minimum(p, np.exp(log_q)).sum()))


def remd(p: Array, log_q: Array, variants: Sequence[Trace]) -> float:
    """The earth mover's distance from p to q restricted to the variants. At least one of them must fit."""
    return Transport(variants).solve(p, restricted(log_q))[0]


def restricted(log_q: Array) -> Array:
    """q, renormalised over the variants."""
    if not np.isfinite(log_q).any():
        raise InputError("No variant fits, so the model cannot be restricted to the log.")
    q = np.exp(log_q - log_q.max())
    return q / q.sum()


def entropic_relevance(p: Array, log_q: Array, variants: Sequence[Trace]) -> float:
    """Bits to encode a case: by the model if it fits, otherwise event by event, and a flag that says which."""
    fits = np.isfinite(log_q)
    alphabet = len(set().union(*variants))
    spelt_out = np.array([len(trace) + 1 for trace in variants]) * math.log2(alphabet + 1)
    flag = -sum(mass * math.log2(mass) for mass in (p[fits].sum(), p[~fits].sum()) if mass > 0)
    return max(0.0, float(flag + p @ np.where(fits, -log_q / math.log(2), spelt_out)))


def jensen_shannon(p: Array, log_q: Array) -> float:
    """1 - sqrt(JSD), in base 2. The model's mass outside the log counts against it."""
    q = np.exp(log_q)
    log_mean, seen = np.log((p + q) / 2), q > 0
    inside = p @ (np.log(p) - log_mean) + q[seen] @ (log_q - log_mean)[seen]
    divergence = float(inside / math.log(2) + 1 - q.sum()) / 2
    # The root would turn a rounding error of 1e-16 between equal languages into 1e-8.
    return 1.0 if divergence < _ROUNDING else 1 - math.sqrt(min(divergence, 1.0))


def widest_gaps(p: Array, log_q: Array, variants: Sequence[Trace], count: int) -> tuple[Gap, ...]:
    """The variants whose frequency exceeds their probability by most."""
    q = np.exp(log_q)
    return tuple(
        Gap(variants[index], float(p[index]), float(q[index]), math.isfinite(log_q[index]))
        for index in np.argsort(q - p, kind="stable")[:count]
        if q[index] < p[index] * (1 - _ROUNDING)
    )

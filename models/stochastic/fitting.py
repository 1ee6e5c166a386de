"""Choosing a model's parameters so that its language comes close to a log's.

After Cry, Horváth, Ballarini and Le Gall's optimisation-based stochastic process discovery, with exact gradients.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args

import numpy as np

from ..compiled import Array
from ..errors import InputError
from .language import Language, StochasticModel, Unfolding
from .measures import unfit
from .objectives import Loss, Objective, kld_loss, remd_loss, uemsc_loss

__all__ = ["Fit", "Objective", "Optimiser", "Progress", "fit"]

Model = TypeVar("Model", bound=StochasticModel)
Optimiser = Literal["l-bfgs-b", "tnc", "powell", "nelder-mead"]

Progress = Callable[[int, float], None]
"""Called after each evaluation with their count and the loss there, which need not fall. Raising stops the fit."""

BOUND = 15.0
"""Parameters stay within ±BOUND, so no branch becomes impossible, and a later fit can revive it."""

# A search stops at a step that gains less than this. These and the tether were tuned on the inductive miner's nets
# for BPIC 2012, BPIC 2013 and Helpdesk.
_ROUGH = 1e-5
_SMOOTH = 1e-7
_KINKED = 1e-12  # steps across a kink gain little, long before the minimum
_TETHER = 3e-3
_RESTART_SPREAD = 1.0
_OUT_OF_RANGE = 1e6  # the loss where arithmetic fails; line searches cannot back off from an infinite one


@dataclass(frozen=True)
class Fit(Generic[Model]):
    """`value` is the objective's measure of `model`, without the smoothing.

    Parameters cannot make a variant fit. rEMD and uEMSC count the unfit ones against the model. KLD would be
    infinite, so it is that of the cases that fit, and must be read together with `unfit_mass`.
    """

    model: Model
    value: float
    evaluations: int
    converged: bool  # False if the search that won ran out of iterations
    unfit_mass: float
    unfit_variants: int
    log_probabilities: Array  # ln q of each variant, which spares `conformance_of` a second unfolding


def fit(
    model: Model,
    language: Language,
    objective: Objective = "kld",
    *,
    optimiser: Optimiser = "l-bfgs-b",
    restarts: int = 0,
    seed: int = 0,
    smoothing: float = 0.0,
    max_iterations: int = 1_000,
    progress: Progress | None = None,
    unfolding: Unfolding | None = None,
) -> Fit[Model]:
    """Search from the model's own parameters, then from `restarts` random ones, and keep the best.

    `smoothing` pulls the parameters towards 0 as if about that many cases had taken each branch.
    `max_iterations` holds for each search. `unfolding`, if there is one already, must be that of `language.variants`.
    """
    _check(objective, optimiser, restarts, seed, smoothing, max_iterations)
    if not language.variants:
        raise InputError("The log has no cases, so there is nothing to fit the model to.")
    if unfolding is None:
        unfolding = model.unfold(language.variants)
    own = np.nan_to_num(model.parameters, neginf=-BOUND)
    fits = np.isfinite(unfolding.log_probabilities(np.zeros_like(own)))
    if not fits.any():
        raise InputError(
            f"The model can produce none of the log's {len(fits):,} variants. Check that both use the same activity "
            "names, or discover the structure from this log."
        )
    if not np.isfinite(unfolding.log_probabilities(own)[fits]).all():
        own = np.clip(own, -BOUND, BOUND)  # so extreme that a probability underflows, which leaves no gradient

    likelihood = loss = kld_loss(language, fits)
    if objective != "kld":
        loss = remd_loss(language) if objective == "remd" else uemsc_loss(language)
    search = _Search(unfolding, fits, optimiser, max_iterations, smoothing / _cases(language), progress)
    random = np.random.default_rng(seed)
    found: list[_Point] = []
    for start in (own, *random.normal(0.0, _RESTART_SPREAD, (restarts, len(own)))):
        likely = search.approach(likelihood, start)
        if loss is likelihood:
            found.append(search.minimise(loss, likely, _SMOOTH))
        else:
            # rEMD and uEMSC have plateaus, and hardly see a variant whose q is tiny. KLD has neither flaw.
            found += [search.minimise(loss, likely, _KINKED), search.minimise(loss, start, _KINKED)]
    best = min(found, key=lambda point: point.loss)

    log_q = unfolding.log_probabilities(best.parameters)
    value = loss(log_q)[0]
    unfit_variants, unfit_mass = unfit(language.frequencies, log_q)
    return Fit(
        model=model.with_parameters(best.parameters),
        value=1 - value if objective == "uemsc" else value,
        evaluations=search.evaluations,
        converged=best.converged,
        unfit_mass=unfit_mass,
        unfit_variants=unfit_variants,
        log_probabilities=log_q,
    )


def _check(objective: str, optimiser: str, restarts: int, seed: int, smoothing: float, max_iterations: int) -> None:
    for name, given, known in (("objective", objective, Objective), ("optimiser", optimiser, Optimiser)):
        if given not in get_args(known):
            raise InputError(f'Unknown {name} "{given}". Choose one of {", ".join(get_args(known))}.')
    for name, number, least in (
        ("restarts", restarts, 0),
        ("seed", seed, 0),
        ("smoothing", smoothing, 0),
        ("max_iterations", max_iterations, 1),
    ):
        if not least <= number < math.inf:
            raise InputError(f"{name} must be a number of at least {least}, not {number}.")


def _cases(language: Language) -> float:
    """If the weights are probabilities, the rarest variant stands for one case."""
    total = float(language.weights.sum())
    return total if total >= 2 else total / float(language.weights.min())


class _Point(NamedTuple):
    loss: float
    parameters: Array
    converged: bool = True


@dataclass
class _Search:
    """Runs scipy's optimisers on one unfolding, and counts its evaluations."""

    unfolding: Unfolding
    fits: Array
    optimiser: Optimiser
    max_iterations: int
    pull: float
    progress: Progress | None
    evaluations: int = 0

    def approach(self, loss: Loss, start: Array) -> Array:
        """A rough minimum, tethered to the start.

        Left free, the first long steps push some choices to certainty, where the gradient vanishes and they stick.
        """
        return self.minimise(loss, start, _ROUGH, _TETHER).parameters

    def minimise(self, loss: Loss, start: Array, tolerance: float, tether: float = 0.0) -> _Point:
        from scipy.optimize import minimize  # a third of a second, which scoring alone should not pay

        with_gradient = self.optimiser in ("l-bfgs-b", "tnc")
        best = _Point(math.inf, start)

        def evaluate(parameters: Array) -> Any:
            # At a kink an optimiser may end on a worse point than one that it has seen.
            nonlocal best
            value, gradient = self._evaluate(loss, parameters, with_gradient)
            for strength, offsets in ((self.pull, parameters), (tether, parameters - start)):
                # -ln s - ln(1 - s) for s = sigmoid(offset): one case for a branch, and one against it.
                value += strength * float((2 * np.logaddexp(offsets / 2, -offsets / 2) - math.log(4)).sum())
                gradient = gradient + strength * np.tanh(offsets / 2)
            if value < best.loss:
                best = _Point(value, parameters.copy())
            return (value, gradient) if with_gradient else value

        if not len(start):
            evaluate(start)
            return best
        # A start beyond the bounds widens them: clipping it would change the model that was given.
        bounds = np.column_stack([np.minimum(start, -BOUND), np.maximum(start, BOUND)])
        options, exhausted = self._settings(start, tolerance)
        result = minimize(evaluate, start, method=self.optimiser, jac=with_gradient, bounds=bounds, options=options)
        return best._replace(converged=result.status not in exhausted)

    def _evaluate(self, loss: Loss, parameters: Array, with_gradient: bool) -> tuple[float, Array]:
        log_q = self.unfolding.log_probabilities(parameters)
        value, gradient = _OUT_OF_RANGE, np.zeros_like(parameters)
        if np.isfinite(log_q[self.fits]).all():
            value, slopes = loss(log_q)
            if with_gradient:
                gradient = self.unfolding.gradient(slopes)
        self.evaluations += 1
        if self.progress:
            self.progress(self.evaluations, value)
        return value, gradient

    def _settings(self, start: Array, tolerance: float) -> tuple[dict[str, Any], tuple[int, ...]]:
        """The optimiser's options, and the statuses with which it says that it ran out of iterations."""
        limit = self.max_iterations
        match self.optimiser:
            case "l-bfgs-b":
                return {"maxiter": limit, "ftol": tolerance, "gtol": tolerance, "maxcor": 30}, (1,)
            case "tnc":
                return {"maxfun": limit, "ftol": tolerance, "scale": np.ones_like(start)}, (3,)
            case "powell":
                return {"maxiter": limit, "ftol": max(tolerance, _ROUGH)}, (1, 2)
            case "nelder-mead":
                # A step moves one corner, so a round of them counts as an iteration. scipy's own first simplex is
                # tiny around 0.
                simplex = np.vstack([start, start + np.eye(len(start))])
                return {
                    "maxiter": limit * len(start),
                    "initial_simplex": simplex,
                    "adaptive": len(start) > 2,
                    "fatol": max(tolerance, _SMOOTH),
                    "xatol": math.inf,
                }, (1, 2)

"""What can be done to each simulated data set. Each gives named numbers, and NaN for a failure."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxaft import core, probability
from jaxaft.core.likelihood import Data
from jaxaft.core.solver import MAX_ITERATIONS, Effort, Problem, prepare, solve
from jaxaft.core.status import is_maximum
from jaxaft.design import check_numbers, find_distribution
from jaxaft.selection.planning import default_lambda_max
from jaxaft.simulation.scenario import Sample, Source

MAX_TERMS = 12
_MODELS_AT_ONCE = 64
_TRUE = "true"
Results = dict[str, Array]


@dataclass(frozen=True)
class _Analysis:
    _: KW_ONLY
    dist: Any = _TRUE
    sampling: Any = _TRUE
    _is_collinear: bool | None = field(default=None, repr=False)

    def under(self, source: Source, is_collinear: bool) -> Self:
        """With the scenario's own distribution and sampling where none was chosen."""
        dist = source.dist if self.dist == _TRUE else find_distribution(self.dist)
        sampling = source.sampling if self.sampling == _TRUE else self.sampling
        return replace(self, dist=dist, sampling=sampling, _is_collinear=is_collinear)

    def problem(self, data: Sample, *, has_pairs: bool) -> Problem:
        rows = Data.of(data.x, data.y.sampled(self.sampling))
        return prepare(rows, self.dist, is_collinear=self._is_collinear, has_pairs=has_pairs)

    def lanes(self, columns: int) -> int:
        """How many fits run side by side."""
        return 1


@dataclass(frozen=True)
class Fitting(_Analysis):
    """Fits the full model: each coefficient's error, standard error, coverage and rejection.

    Parameters
    ----------
    dist, sampling
        By default the scenario's. `sampling=None` ignores a bias.
    level : float
        Of the Wald intervals. A rejection is an interval that leaves out 0.
    """

    level: float = 0.95

    def __call__(self, data: Sample) -> Results:
        solution = solve(self.problem(data, has_pairs=False), jnp.ones_like(data.time))
        fit, _ = solution.estimate(has_limits=False)
        coef, se = fit.params.coef, jnp.sqrt(jnp.diag(fit.vcov))[: data.x.shape[1]]
        error, margin = coef - data.truth.coef, probability.margin(self.level) * se
        results = {
            "estimate": coef,
            "bias": error,
            "squared_error": error**2,
            "se": se,
            "coverage": jnp.abs(error) <= margin,
            "rejection": jnp.abs(coef) > margin,
            "scale": jnp.exp(fit.params.log_scale),
        }
        is_good = is_maximum(fit.status) & ~fit.aliased.any()
        return {name: jnp.where(is_good, value, jnp.nan) for name, value in results.items()}


@dataclass(frozen=True)
class Selecting(_Analysis):
    """Fits every subset of up to 12 terms: what the curve, AIC and BIC choose.

    The true model holds the terms whose coefficients are not 0.

    Parameters
    ----------
    dist, sampling
        As in `Fitting`.
    bootstrap : int
        Resamples of each data set. They add the true model's π*(α), and whether it leads.
    lambda_max : float, optional
    """

    bootstrap: int = 0
    lambda_max: float | None = None

    def __post_init__(self) -> None:
        check_numbers({"bootstrap": (self.bootstrap, 0)}, {"lambda_max": self.lambda_max})

    def lanes(self, columns: int) -> int:
        if columns - 1 > MAX_TERMS:
            raise ValueError(
                f"Selecting fits every subset, of up to {MAX_TERMS} terms. For {columns - 1}, call "
                "jaxaft.select on each scenario.draw(index=i), which prunes."
            )
        return min(2 ** (columns - 1), _MODELS_AT_ONCE)

    def __call__(self, data: Sample) -> Results:
        rows, terms = data.x.shape[0], data.x.shape[1] - 1
        problem = self.problem(data, has_pairs=True)
        # In this order, ties go to the earlier terms.
        codes = 2**terms + jnp.arange(2**terms)[::-1, None]
        masks = (codes >> jnp.arange(terms, -1, -1)) & 1 == 1
        sizes, lambda_max = masks.sum(axis=1), self.lambda_max or default_lambda_max(rows)
        is_true = (masks == (data.truth.coef != 0).at[0].set(True)).all(axis=1)

        def loss(weights: Array, mask: Array) -> Array:
            budget = MAX_ITERATIONS * problem.y.is_informative(weights)
            found = solve(problem, weights, mask=mask, max_iterations=budget, effort=Effort.LOGLIK)
            return -2 * found.loglik

        def losses(weights: Array) -> Array:
            if len(masks) <= _MODELS_AT_ONCE:
                return jax.vmap(partial(loss, weights))(masks)
            return lax.map(partial(loss, weights), masks, batch_size=_MODELS_AT_ONCE)

        values = losses(jnp.ones(rows))
        failed = jnp.isnan(values)
        criteria = core.curves(values, sizes, jnp.array([2, math.log(rows)]))
        catheti = core.envelope(values, sizes, lambda_max).cathetus
        results: Results = {}
        for rule, scores in zip(("curve", "aic", "bic"), (-catheti, *criteria), strict=True):
            chosen = _lowest(scores, sizes)
            results |= {f"{rule}_finds_truth": is_true[chosen], f"{rule}_keeps": masks[chosen]}
        if self.bootstrap:

            def add(
                state: tuple[Array, Array], replicate: Array
            ) -> tuple[tuple[Array, Array], None]:
                resampled = losses(core.bootstrap_weights(data.key, replicate, rows).astype(float))
                lengths = core.envelope(resampled, sizes, lambda_max).cathetus
                shares, usable = state
                return (shares + lengths / lambda_max, usable + jnp.isfinite(resampled).any()), None

            nothing = 0 * catheti, jnp.int32(0)
            (shares, usable), _ = lax.scan(add, nothing, jnp.arange(self.bootstrap))
            results["truth_probability"] = (shares * is_true).sum() / usable
            results["truth_is_most_probable"] = is_true[_lowest(-shares, sizes)]
        results = {name: jnp.where(failed.all(), jnp.nan, value) for name, value in results.items()}
        return results | {"failed_candidates": failed.sum()}


def _lowest(scores: Array, sizes: Array) -> Array:
    """Of the models that tie, the smallest."""
    return jnp.where(scores <= scores.min() + core.TIE_TOLERANCE, sizes, len(scores) + 1).argmin()

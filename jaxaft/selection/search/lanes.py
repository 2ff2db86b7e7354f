"""What one lane of a tile computes: a fit, a least-squares fit, or a bound."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxaft.arrays import Flags, Floats
from jaxaft.core import Status
from jaxaft.core.solver import Columns, Effort, Problem, certify, restrict, solve, total
from jaxaft.core.solver.normal_equations import regress_problem


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, kw_only=True)
class _WithNoise(Columns):
    """The last column of x is 0 in `values`. Each lane has its own `noise` there."""

    noise: Array

    def combine(self, coef: Array) -> Array:
        return super().combine(coef) + coef[-2] * self.noise

    def project(self, values: Array) -> Array:
        of_noise = (values * self.noise).sum(axis=-1, keepdims=True)
        return super().project(values) + of_noise * self._place

    def gram(self, weights: Array) -> Array:
        edge = jnp.outer(self._place, self.project(weights * self.noise) * (1 - self._place / 2))
        return super().gram(weights) + edge + edge.T

    @property
    def _place(self) -> Array:
        return jnp.zeros_like(self.values[0]).at[-2].set(1)


class Replicates(NamedTuple):
    """A row for each replicate of a group."""

    weights: Array
    noise: Array | None

    def lane(self, problem: Problem, replicate: Array) -> tuple[Problem, Array]:
        columns = problem.columns
        own = jax.tree.map(lambda table: table.take(replicate, 0, mode="clip"), self)
        weights, noise = jax.tree.map(lambda row: row.astype(columns.values.dtype), own)
        if noise is not None:
            columns = _WithNoise(columns.values, columns.pairs, noise=noise)
        return problem._replace(columns=columns), weights


class Fits(NamedTuple):
    """Where `bound` is NaN, `theta` and `inverse` mean nothing."""

    loss: Floats
    """NaN unless the fit converged."""
    bound: Floats
    """A lower bound on the loss, or NaN. It is proven only if the likelihood is concave."""
    status: NDArray[np.int32]
    theta: Floats
    inverse: Floats

    @np.errstate(over="ignore")
    def overwrite(self, rows: Flags, fits: "Fits") -> None:
        for field, values in zip(self, fits, strict=True):
            np.asarray(field)[rows] = values


def converge(shared: tuple[Problem, Replicates], lane: tuple[Array, ...]) -> tuple[Array, ...]:
    (problem, replicates), (replicate, mask, start, budget, is_warm) = shared, lane
    problem, weights = replicates.lane(problem, replicate)
    begun = partial(solve, start=start, is_warm=is_warm, max_iterations=budget)
    solution = begun(problem, weights, mask=mask, effort=Effort.LOGLIK)
    loss, climb = -2 * solution.loglik, solution.climb
    theta, inverse = solution.coordinates.unwhiten(climb.theta, climb.last.inverse)
    is_at_limit = solution.coordinates.at_limit(theta).any() & ~jnp.isnan(loss)
    status = jnp.where(is_at_limit, jnp.int32(Status.SHAPE_AT_LIMIT), solution.status)
    # A smaller model may have nothing but the boundary.
    bound = jnp.minimum(loss, -2 * solution.boundary)
    # The inverse is most of what comes back, and it only orders and starts the children.
    return loss, bound, status, theta, inverse.astype(jnp.float32)


def least_squares(shared: tuple[Problem, Replicates], lane: tuple[Array, ...]) -> tuple[Array, ...]:
    """The loss is n·log(RSS/n)."""
    (problem, replicates), (replicate, mask, *_) = shared, lane
    problem, weights = replicates.lane(problem, replicate)
    own = restrict(problem, weights, mask)
    theta, inverse = regress_problem(own, weights, refines=False).as_lognormal(weights)
    loss = 2 * total(weights) * own.coordinates.to_params(theta).log_scale
    status = jnp.where(jnp.isnan(loss), Status.UNBOUNDED, Status.CONVERGED).astype(jnp.int32)
    return loss, loss, status, *own.coordinates.unwhiten(theta, inverse)


def screen(shared: tuple[Problem, Replicates], lane: tuple[Array, ...]) -> tuple[Array, ...]:
    (problem, replicates), (replicate, mask, start) = shared, lane
    problem, weights = replicates.lane(problem, replicate)
    limit, theta, inverse = certify(problem, weights, mask, start.astype(weights.dtype))
    bound = jnp.where(jnp.isfinite(limit), -2 * limit, jnp.nan).astype(float)
    return jnp.full_like(bound, jnp.nan), bound, jnp.int32(Status.NOT_CONVERGED), theta, inverse

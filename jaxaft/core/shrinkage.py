"""The elastic net's penalty, on each column's β·(its standard deviation)/σ.

On β/σ it keeps a concave likelihood concave, so there is one maximum, and σ cannot fall to 0 to
escape it. A constant column has no spread, and so is not penalised.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxaft.core.kernel import Expansion, rounding
from jaxaft.core.newton import MAX_ITERATIONS
from jaxaft.core.numerics import dot, while_loop
from jaxaft.core.problem import Problem, project

_SWEEPS = 30


class Shrinkage(NamedTuple):
    """By column, per unit of weight."""

    ridge: Array
    slope: Array
    """The lasso's strength, with the sign of the coefficient once that is known."""

    def in_theta(self, problem: Problem, weights: Array, size: int) -> tuple[Array, Array]:
        """The penalty is curvature·θ²/2 + pull·θ."""
        weights = problem.y.in_sample(weights)
        count = weights.sum()
        centred = problem.design - project(problem, weights) / count
        variance = dot(weights, centred**2)[:-1] / count
        varies = (problem.coordinates.location.ones[:-1] == 0) & (variance > 0)
        spread = jnp.where(varies, jnp.sqrt(jnp.where(varies, variance, 1)), 0)
        curvature, pull = self.ridge * spread**2, self.slope * spread
        return tuple(jnp.pad(count * a, (0, size - len(a))) for a in (curvature, pull))  # type: ignore[return-value]


def charge(penalty: tuple[Array, Array], theta: Array) -> Array:
    curvature, pull = penalty
    return ((curvature * theta / 2 + pull) * theta).sum()


def shrunk(at: Expansion, penalty: tuple[Array, Array], theta: Array) -> Expansion:
    curvature, pull = penalty
    return at._replace(
        value=at.value - charge(penalty, theta),
        gradient=at.gradient - curvature * theta - pull,
        information=at.information + jnp.diag(curvature),
    )


def lasso(
    at: Callable[[Array], Expansion], thresholds: Array, free: Array, start: Array, weight: Array
) -> tuple[Array, Array]:
    """Maximise less Σ thresholds·|θ|, by damped proximal Newton steps; and whether they settled."""
    tolerance = float(jnp.finfo(start.dtype).eps) ** 0.75 * weight

    def objective(expansion: Expansion, theta: Array) -> Array:
        return expansion.value - (thresholds * jnp.abs(theta)).sum()

    def propose(theta: Array, here: Expansion, damping: Array) -> Array:
        information = here.information + jnp.diag(damping * jnp.abs(jnp.diag(here.information)))

        def descend(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            (point, slope), i = state, turn % len(theta)
            pivot = information[i, i]
            wanted = slope[i] + pivot * point[i]
            value = jnp.sign(wanted) * jnp.maximum(jnp.abs(wanted) - thresholds[i], 0) / pivot
            value = jnp.where(free[i] & (pivot > 0), value, point[i])
            return point.at[i].set(value), slope - information[i] * (value - point[i])

        return lax.fori_loop(0, _SWEEPS * len(theta), descend, (theta, here.gradient))[0]

    def advance(state: tuple) -> tuple:
        theta, here, damping, _, count = state
        there = at(point := propose(theta, here, damping))
        gain = objective(there, point) - objective(here, theta)
        accept = gain >= -rounding(here.value, theta, weight)
        here = Expansion._make(
            jnp.where(accept, new, old) for new, old in zip(there, here, strict=True)
        )
        settled = accept & (gain < tolerance) & (damping < 0.01)
        damping = jnp.where(accept, damping / 4, jnp.maximum(10 * damping, 0.01))
        return jnp.where(accept, point, theta), here, damping, settled, count + 1

    first = start, at(start), jnp.zeros((), start.dtype), jnp.asarray(False), jnp.int32(0)
    theta, _, _, settled, _ = while_loop(
        lambda s: ~s[3] & (s[4] < 3 * MAX_ITERATIONS), advance, first, thresholds, free
    )
    return theta, settled

"""The elastic net's penalty, on each column's β·(its standard deviation)/σ.

On β/σ it keeps a concave likelihood concave, so there is one maximum, and σ cannot fall to 0 to
escape it. A constant column has no spread, and so is not penalised.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxaft.core.likelihood import Data
from jaxaft.core.numerics import apply, choose, dot, while_loop
from jaxaft.core.solver.coordinates import Coordinates
from jaxaft.core.solver.kernel import Expansion, rounding
from jaxaft.core.solver.thresholds import MAX_ITERATIONS

# Of coordinate descent, in one proximal step. The next step goes on from where they end.
_SWEEPS = 30
# Marquardt's damping, as a share of the diagonal: its first value, and its change after a step that
# loses or gains. A damped step is short, so only one below the first value can show convergence.
_FIRST_DAMPING, _AFTER_LOSS, _AFTER_GAIN = 0.01, 10, 0.25


class Penalty(NamedTuple):
    """Σ curvature·u²/2 + pull·u, for u the entries of θ before any whitening."""

    curvature: Array
    pull: Array

    def charge(self, coordinates: Coordinates, theta: Array) -> Array:
        u = apply(coordinates.whole_basis, theta)
        return ((self.curvature * u / 2 + self.pull) * u).sum()

    def subtract(self, at: Expansion, coordinates: Coordinates, theta: Array) -> Expansion:
        basis = coordinates.whole_basis
        return at._replace(
            value=at.value - self.charge(coordinates, theta),
            gradient=at.gradient - apply(basis.T, self.curvature * apply(basis, theta) + self.pull),
            information=at.information + dot(basis.T * self.curvature, basis),
        )


class Shrinkage(NamedTuple):
    """By column, per unit of weight."""

    ridge: Array
    slope: Array
    """The lasso's strength, with the sign of the coefficient once that is known."""

    def penalty(self, data: Data, coordinates: Coordinates) -> Penalty:
        weights, (centre, unit, ones) = data.y.in_sample(data.weights), coordinates.location
        count, x = weights.sum(), (data.x + centre[:-1]) / unit[:-1]
        variance = dot(weights, (x - dot(weights, x) / count) ** 2) / count
        varies = (ones[:-1] == 0) & (variance > 0)
        spread = jnp.where(varies, jnp.sqrt(jnp.where(varies, variance, 1)), 0)
        parts = self.ridge * spread**2, self.slope * spread
        return Penalty(*(jnp.pad(count * a, (0, len(coordinates.free) - len(a))) for a in parts))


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
        here = choose(accept, there, here)
        settled = accept & (gain < tolerance) & (damping < _FIRST_DAMPING)
        raised = jnp.maximum(_AFTER_LOSS * damping, _FIRST_DAMPING)
        damping = jnp.where(accept, _AFTER_GAIN * damping, raised)
        return jnp.where(accept, point, theta), here, damping, settled, count + 1

    first = start, at(start), jnp.zeros((), start.dtype), jnp.asarray(False), jnp.int32(0)
    theta, _, _, settled, _ = while_loop(
        lambda s: ~s[3] & (s[4] < 3 * MAX_ITERATIONS), advance, first, thresholds, free
    )
    return theta, settled

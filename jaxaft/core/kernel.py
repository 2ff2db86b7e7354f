"""The log-likelihood's value, gradient and information in the solver's coordinates.

Autodiff differentiates one row's term in a few linear predictors, and their designs contract the
results. Another kind of censoring or sampling is another row function, and nothing here changes.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaft.core.distributions import Distribution
from jaxaft.core.likelihood import row_loglik
from jaxaft.core.numerics import derivative
from jaxaft.core.problem import Problem, shape_of, weighted_gram

_dot = partial(jnp.matmul, precision="highest")
_Point = dict[str, Array]


class Expansion(NamedTuple):
    """A log-likelihood to second order. `information` is minus the Hessian."""

    value: Float[Array, ""]
    gradient: Float[Array, " m"]
    information: Float[Array, "m m"]
    sharpest: Float[Array, ""]
    """The largest standardised 1/σ of any row that counts."""


def residuals(problem: Problem, theta: Array) -> Array:
    """Each row's z, before any scale model."""
    # In this order, vmap puts the fits on the first axis, as it does for their weights.
    return _dot(theta[: problem.design.shape[1]], problem.design.T)


def total(values: Array) -> Array:
    """The sum over rows."""
    # On CPU a matrix product is faster than a reduction.
    return _dot(values, jnp.ones_like(values))


def rounding(value: Array, theta: Array, total_weight: Array) -> Array:
    """About the largest error in a log-likelihood. No entry of the design exceeds 1 in size."""
    return jnp.finfo(theta.dtype).eps * (16 * jnp.abs(value) + total_weight * jnp.abs(theta).sum())


def is_concave(problem: Problem, dist: Distribution) -> bool:
    return dist.concave and problem.y.delay is None and problem.scale_design is None


def expand(problem: Problem, dist: Distribution, weights: Array, theta: Array) -> Expansion:
    """Evaluate at θ."""
    y, index, size = problem.y, problem.coordinates.precision_index, len(theta)
    time_spread, sharpest = problem.coordinates.location.spread[-1], theta[index]
    ones = jnp.ones_like(problem.design[:, :1])

    # Each predictor has a design, whose coefficients start at some place in θ.
    point, designs = {"z": residuals(problem, theta)}, {"z": (problem.design, 0)}
    if dist.uses_scale or y.width is not None or y.delay is not None:
        point["precision"], designs["precision"] = theta[index], (ones, index)
    if problem.scale_design is not None:
        gamma = theta[index + 1 :][: problem.scale_design.shape[1]]
        point["stretch"] = _dot(gamma, problem.scale_design.T)
        designs["stretch"] = problem.scale_design, index + 1
        sharpest *= jnp.exp(-jnp.where(weights > 0, point["stretch"], jnp.inf).min())
    if dist.shape_limit is not None:
        point["angle"], designs["angle"] = theta[-1], (ones, size - 1)
    at_events = jnp.where(y.event, weights, 0)

    def row(point: _Point) -> Array:
        shrink = jnp.exp(-point["stretch"]) if "stretch" in point else 1
        precision = point.get("precision", theta[index]) / time_spread * shrink
        law = dist.law(1 / precision, shape_of(dist, point.get("angle", theta[-1])))
        term = row_loglik(law, y, weights, point["z"] * shrink, precision)
        return term - at_events * point["stretch"] if "stretch" in point else term

    def log_jacobian(precision: Array) -> Array:
        """What turns the events' densities of z into densities of time."""
        return at_events.sum() * jnp.log(precision / time_spread) - (at_events * y.log_time).sum()

    def place(block: Array, *starts: int) -> Array:
        edges = zip(starts, block.shape, strict=True)
        return jnp.pad(block, [(start, size - start - length) for start, length in edges])

    is_precision = (jnp.arange(size) == index).astype(theta.dtype)
    gradient = is_precision * derivative(log_jacobian)(theta[index])
    hessian = jnp.diag(is_precision) * derivative(derivative(log_jacobian))(theta[index])
    terms, derivatives = _differentiate(row, point)
    for (a, b), (first, second) in derivatives.items():
        (left, top), (right, side) = designs[a], designs[b]
        block = weighted_gram(problem, second) if b == "z" else _dot(right.T * second, left)
        block = place(block, side, top)
        hessian += block if a == b else block + block.T
        if a == b:
            gradient += place(_dot(first, left), top)
    return Expansion(total(terms) + log_jacobian(theta[index]), gradient, -hessian, sharpest)


def _differentiate(
    row: Callable[[_Point], Array], point: _Point
) -> tuple[Array, dict[tuple[str, str], tuple[Array, Array]]]:
    """The rows' terms; and by pair of predictors, their slope in the first and the mixed second."""
    names = list(point)
    if names == ["z"]:
        slope = derivative(lambda z: row({"z": z}))
        return row(point), {("z", "z"): (slope(point["z"]), derivative(slope)(point["z"]))}

    def unit(index: Array) -> _Point:
        return {name: jnp.full_like(point[name], index == i) for i, name in enumerate(names)}

    def along(a: Array, b: Array) -> tuple[Array, Array, Array]:
        slope = partial(jax.jvp, row, tangents=(unit(a),))
        (value, first), (_, second) = jax.jvp(lambda p: slope((p,)), (point,), (unit(b),))
        return value, first, second

    # One trace for all the pairs keeps compilation short, and computes each function once.
    pairs = list(combinations_with_replacement(range(len(names)), 2))
    value, first, second = jax.vmap(along, out_axes=(None, 0, 0))(*jnp.array(pairs).T)
    return value, {(names[a], names[b]): (first[i], second[i]) for i, (a, b) in enumerate(pairs)}

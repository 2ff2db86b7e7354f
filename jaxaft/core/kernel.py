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
from jaxaft.core.law import Law
from jaxaft.core.likelihood import find_balance, row_loglik
from jaxaft.core.numerics import derivative, dot
from jaxaft.core.problem import Problem, project, residuals, shape_of, weighted_gram
from jaxaft.core.reference import membership_by_chance

_Point = dict[str, Array]
_Designs = dict[str, tuple[Array, int]]
"""Each predictor's design, and the place in θ at which its coefficients start."""


class Expansion(NamedTuple):
    """A log-likelihood to second order. `information` is minus the Hessian."""

    value: Float[Array, ""]
    gradient: Float[Array, " m"]
    information: Float[Array, "m m"]
    sharpest: Float[Array, ""]
    """The largest standardised 1/σ of any row that counts."""


def total(values: Array) -> Array:
    """The sum over rows."""
    # On CPU a matrix product is faster than a reduction.
    return dot(values, jnp.ones_like(values))


def rounding(value: Array, theta: Array, total_weight: Array) -> Array:
    """About the largest error in a log-likelihood. No entry of the design exceeds 1 in size."""
    return jnp.finfo(theta.dtype).eps * (16 * jnp.abs(value) + total_weight * jnp.abs(theta).sum())


def is_concave(problem: Problem, dist: Distribution) -> bool:
    return is_tame(problem, dist) and problem.y.sampling is None


def is_tame(problem: Problem, dist: Distribution) -> bool:
    """Whether the likelihood is concave, or at least concave in β and smooth in one σ."""
    y = problem.y
    is_plain = dist.concave and y.delay is None and problem.scale_design is None
    return is_plain and (y.sampling is None or _is_sampled_linearly(problem))


def _is_sampled_linearly(problem: Problem) -> bool:
    """Whether sampling adds a term that is linear in z, so that the mean row gives its sum."""
    y = problem.y
    is_power = y.sampling is not None and y.sampling.order is not None
    return is_power and y.reference is None and problem.scale_design is None


def expand(
    problem: Problem, dist: Distribution, weights: Array, theta: Array, *, reversible: bool = False
) -> Expansion:
    """Evaluate at θ. Only the slower, `reversible` result has a safe gradient in the data."""
    index, size = problem.coordinates.precision_index, len(theta)
    time_spread, sharpest = problem.coordinates.location.spread[-1], theta[index]
    ones = jnp.ones_like(problem.design[:, :1])
    y = problem.y._replace(sampling=None) if _is_sampled_linearly(problem) else problem.y

    point, designs = {"z": residuals(problem, theta)}, {"z": (problem.design, 0)}
    if reversible:
        point["z"] = jnp.where(weights != 0, point["z"], 0)
    if dist.uses_scale or any(part is not None for part in (y.width, y.delay, y.sampling)):
        point["precision"], designs["precision"] = theta[index], (ones, index)
    if problem.scale_design is not None:
        gamma = theta[index + 1 :][: problem.scale_design.shape[1]]
        point["stretch"] = dot(gamma, problem.scale_design.T)
        designs["stretch"] = problem.scale_design, index + 1
        stretch = jnp.where(y.in_sample(weights) > 0, point["stretch"], jnp.inf)
        sharpest *= jnp.exp(-stretch.min())
    if dist.shape_limit is not None:
        point["angle"], designs["angle"] = theta[-1], (ones, size - 1)

    def model(point: _Point) -> tuple[Law, Array, Array]:
        """The law, z and 1/σ."""
        shrink = jnp.exp(-point["stretch"]) if "stretch" in point else 1
        precision = point.get("precision", theta[index]) / time_spread * shrink
        law = dist.law(1 / precision, shape_of(dist, point.get("angle", theta[-1])))
        return law, point["z"] * shrink, precision

    def row(point: _Point) -> Array:
        law, z, precision = model(point)
        term = row_loglik(law, y, weights, z, precision, point.get("balance"))
        return term - y.event * weights * point["stretch"] if "stretch" in point else term

    if y.reference is None:
        value, gradient, hessian = _contract(row, point, designs, size, problem)
    else:
        law, z, precision = model(point)
        point["balance"] = find_balance(law, y, weights, z, precision)  # type: ignore[assignment]
        designs["balance"] = ones, size
        value, gradient, hessian = _contract(row, point, designs, size + 1, problem)
        # The balance is at its best for each θ, which flattens the likelihood.
        edge = hessian[-1]
        gradient, hessian = gradient[:-1], (hessian - jnp.outer(edge, edge) / edge[-1])[:-1, :-1]
        value -= membership_by_chance(y.reference, weights)

    if _is_sampled_linearly(problem):
        added = _at_mean_row(problem, weights, theta, model, "angle" in point)
        value, gradient, hessian = map(jnp.add, (value, gradient, hessian), added)

    # What turns the events' densities of z into densities of time.
    events, log_times = dot(weights, jnp.where(y.event, jnp.stack([ones[:, 0], y.log_time]), 0).T)
    value += events * jnp.log(theta[index] / time_spread) - log_times
    slope = (jnp.arange(size) == index) * (1 / theta[index])
    hessian -= events * jnp.outer(slope, slope)
    return Expansion(value, gradient + events * slope, -hessian, sharpest)


def _at_mean_row(
    problem: Problem, weights: Array, theta: Array, model: Callable, has_shape: bool
) -> tuple[Array, Array, Array]:
    """`_contract` for the sum of sampling's terms, where they are linear in z."""
    count, index, y = total(weights), problem.coordinates.precision_index, problem.y
    # A slice of a large problem may be all padding.
    share = 1 / jnp.where(count > 0, count, 1)
    mean_row, one = project(problem, weights)[None] * share, jnp.ones((1, 1), theta.dtype)
    point = {"z": (mean_row * theta[: index + 1]).sum(axis=1), "precision": theta[index]}
    designs = {"z": (mean_row, 0), "precision": (one, index)}
    if has_shape:
        point["angle"], designs["angle"] = theta[-1], (one, len(theta) - 1)

    def row(point: _Point) -> Array:
        law, z, precision = model(point)
        return count * y.sampling.log_factor(law, dot(weights, y.log_time) * share, z, precision)  # type: ignore[union-attr]

    return _contract(row, point, designs, len(theta))


def _contract(
    row: Callable[[_Point], Array],
    point: _Point,
    designs: _Designs,
    size: int,
    problem: Problem | None = None,
) -> tuple[Array, Array, Array]:
    """The sum of the rows' terms, its gradient and its Hessian. A problem lends its pairs."""

    def place(block: Array, *starts: int) -> Array:
        edges = zip(starts, block.shape, strict=True)
        return jnp.pad(block, [(start, size - start - length) for start, length in edges])

    terms, derivatives = _differentiate(row, point)
    gradient, hessian = jnp.zeros(size, terms.dtype), jnp.zeros((size, size), terms.dtype)
    for (a, b), (first, second) in derivatives.items():
        (left, top), (right, side) = designs[a], designs[b]
        if a == "z" and problem is not None:
            block = (
                weighted_gram(problem, second) if b == "z" else project(problem, right.T * second)
            )
            slope = project(problem, first)
        else:
            block, slope = dot(right.T * second, left), dot(first, left)
        block = place(block, side, top)
        hessian += block if a == b else block + block.T
        if a == b:
            gradient += place(slope, top)
    return total(terms), gradient, hessian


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

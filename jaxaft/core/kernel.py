"""The log-likelihood's value, gradient and information in the solver's coordinates.

Autodiff differentiates one row's term in its residual z, and the design contracts the results.
Another kind of censoring or sampling is another row function, and nothing else here changes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaft.core.distributions import Distribution
from jaxaft.core.likelihood import log_jacobian, row_loglik
from jaxaft.core.problem import Problem, weighted_gram

_dot = partial(jnp.matmul, precision="highest")


class Expansion(NamedTuple):
    """A log-likelihood to second order. `information` is minus the Hessian."""

    value: Float[Array, ""]
    gradient: Float[Array, " k"]
    information: Float[Array, "k k"]


def derivative(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The derivative of an elementwise function."""
    return lambda values: jax.jvp(function, (values,), (jnp.ones_like(values),))[1]


def residuals(problem: Problem, theta: Array) -> Array:
    """Each row's z."""
    # In this order, vmap puts the fits on the first axis, as it does for their weights.
    return _dot(theta, problem.design.T)


def total(values: Array) -> Array:
    """The sum over rows."""
    # On CPU a matrix product is faster than a reduction.
    return _dot(values, jnp.ones_like(values))


def rounding(value: Array, theta: Array, total_weight: Array) -> Array:
    """About the largest error in a log-likelihood. No entry of the design exceeds 1 in size."""
    return jnp.finfo(theta.dtype).eps * (16 * jnp.abs(value) + total_weight * jnp.abs(theta).sum())


def expand(problem: Problem, dist: Distribution, weights: Array, theta: Array) -> Expansion:
    """Evaluate at θ."""
    z, last = residuals(problem, theta), theta[-1]
    row = partial(row_loglik, dist, problem.y, weights)

    def jacobian(last: Array) -> Array:
        return log_jacobian(problem.y, weights, last / problem.spread[-1])

    is_last = (jnp.arange(len(theta)) == len(theta) - 1).astype(theta.dtype)
    gradient = _dot(derivative(row)(z), problem.design) + is_last * derivative(jacobian)(last)
    hessian = weighted_gram(problem, derivative(derivative(row))(z))
    hessian += jnp.diag(is_last) * derivative(derivative(jacobian))(last)
    return Expansion(total(row(z)) + jacobian(last), gradient, -hessian)

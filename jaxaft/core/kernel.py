"""The log-likelihood's value, gradient and information in the solver's coordinates.

Autodiff differentiates one row's term in its predictors, and the design contracts the results.
Another kind of censoring or sampling is another row function, and nothing else here changes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaft.core.distributions import Distribution
from jaxaft.core.likelihood import row_loglik
from jaxaft.core.problem import Problem, weighted_gram

_dot = partial(jnp.matmul, precision="highest")


class Expansion(NamedTuple):
    """A log-likelihood to second order. `information` is minus the Hessian."""

    value: Float[Array, ""]
    gradient: Float[Array, " k"]
    information: Float[Array, "k k"]


def _derivative(function: Callable[..., Array], index: int) -> Callable[..., Array]:
    """An elementwise partial derivative. One that is identically 0 costs nothing per fit."""

    def derivative(*args: Array) -> Array:
        def along(value: Array) -> Array:
            return function(*args[:index], value, *args[index + 1 :])

        return jax.jvp(along, (args[index],), (jnp.ones_like(args[index]),))[1]

    return derivative


def expand(problem: Problem, dist: Distribution, weights: Array, theta: Array) -> Expansion:
    """Evaluate at θ. The predictors are z = design @ θ and θ's last entry, which gives 1/σ."""
    design = problem.design

    def row(z: Array, last: Array) -> Array:
        return row_loglik(dist, problem.y, weights, z, last / problem.spread[-1])

    def total(values: Array) -> Array:
        # On CPU a matrix product is faster than a reduction.
        return _dot(values, jnp.ones_like(values))

    at = _dot(design, theta), theta[-1]
    by_z, by_last = _derivative(row, 0), _derivative(row, 1)
    is_last = (jnp.arange(len(theta)) == len(theta) - 1).astype(theta.dtype)
    gradient = _dot(by_z(*at), design) + is_last * total(by_last(*at))
    edge = _dot(_derivative(by_z, 1)(*at), design)
    edge += is_last * total(_derivative(by_last, 1)(*at)) / 2
    hessian = weighted_gram(problem, _derivative(by_z, 0)(*at))
    hessian += jnp.outer(is_last, edge) + jnp.outer(edge, is_last)
    return Expansion(total(row(*at)), gradient, -hessian)

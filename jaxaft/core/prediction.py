"""What parameters say of each row's time, as pure functions."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxaft.core import programs, quantities
from jaxaft.core.distributions import WEIBULL, Distribution, takes_distribution
from jaxaft.core.likelihood import Data, Params, Predictors
from jaxaft.core.quantities import Quantity
from jaxaft.core.shapes import check_shape


@takes_distribution
@programs.jit()
def survival(params: Params, x: ArrayLike, times: ArrayLike, **model: Any) -> Float[Array, "n *k"]:
    """P(T > t), with a row for each row of x and a column for each time.

    Parameters
    ----------
    params : Params
    x : (n, p) array
    times : float or (k,) array
        One number gives an (n,) result.
    **model
        `dist`, `offset` and `x_scale`, as in `loglik`.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> unit, x = core.Params(jnp.zeros(1), 0.0), jnp.ones((1, 1))  # an exponential of mean 1
    >>> round(float(core.survival(unit, x, jnp.log(4))[0]), 4)
    0.25
    """
    return jnp.exp(-_at_points(quantities.CUMULATIVE_HAZARD, params, x, times, **model))


@takes_distribution
@programs.jit()
def hazard(params: Params, x: ArrayLike, times: ArrayLike, **model: Any) -> Float[Array, "n *k"]:
    """f(t)/P(T > t). The arguments and the result's shape are those of `survival`."""
    return _at_points(quantities.HAZARD, params, x, times, **model)


@takes_distribution
@programs.jit()
def quantile(params: Params, x: ArrayLike, p: ArrayLike, **model: Any) -> Float[Array, "n *k"]:
    """The time t at which P(T ≤ t) = p. It is laid out as `survival` is, with p for the times."""
    return _at_points(quantities.QUANTILE, params, x, p, **model)


@takes_distribution
@programs.jit()
def mean(params: Params, x: ArrayLike, **model: Any) -> Float[Array, " n"]:
    """E T for each row, or infinity where it does not exist. `model` is as in `survival`."""
    return _at_points(quantities.MEAN, params, x, 1.0, **model)


def predictors(
    params: Params, x: Any, dist: Distribution = WEIBULL, offset: Any = None, x_scale: Any = None
) -> Predictors:
    data = Data.checked(x, None, offset, x_scale)
    return Predictors.of(params.by_name(data, dist), data)


def _at_points(quantity: Quantity, params: Params, x: Any, points: Any, **model: Any) -> Array:
    at, points = predictors(params, x, **model), jnp.asarray(points)
    check_shape("The times or probabilities", points, points.shape[:1])
    at = jax.tree.map(lambda leaf: leaf[:, None] if leaf.ndim else leaf, at)
    flat = points.reshape(-1).astype(at.location.dtype)
    values = quantity.estimate(model.get("dist", WEIBULL), at, flat, None)
    return values.reshape(len(values), *points.shape)

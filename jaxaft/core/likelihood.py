"""The log-likelihood, written once for one row."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxaft.core.distributions import WEIBULL, Distribution
from jaxaft.core.response import Response


class Params(NamedTuple):
    """The parameters of log T = x'β + σW. `shape` is for laws of W that have one."""

    coef: Float[Array, " p"]
    log_scale: Float[Array, ""]
    shape: Float[Array, ""] | None = None


def row_loglik(dist: Distribution, y: Response, weight: Array, z: Array, precision: Array) -> Array:
    """A row's weighted term, elementwise, from its predictors z = (log t − μ)/σ and 1/σ."""
    # A row of weight 0 may overflow, and 0 * inf would poison the sum and its derivatives.
    z = jnp.where(weight != 0, z, 0)
    at_event = dist.log_pdf(z) + jnp.log(precision) - y.log_time
    return weight * jnp.where(y.event, at_event, dist.log_sf(z))


def loglik(
    params: Params,
    x: ArrayLike,
    y: Response,
    *,
    dist: Distribution = WEIBULL,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> Float[Array, ""]:
    """The log-likelihood on the time scale, as R's survreg defines it.

    With z = (log t − x'β − offset)/σ, an event adds log f(z) − log σ − log t and a censored
    row adds log S(z).

    Parameters
    ----------
    params : Params
        `log_scale` is ignored if the distribution fixes σ.
    x : (n, p) array
        The design, with its own intercept column.
    y : Response
    dist : Distribution
    weights : (n,) array, optional
        Multiply the rows' terms. A row of weight 0 is ignored, whatever it holds.
    offset : (n,) array, optional

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> y = core.right_censored([1.0, 1.0], [True, False])
    >>> float(core.loglik(core.Params(jnp.zeros(1), 0.0), jnp.ones((2, 1)), y))
    -2.0
    """
    weights = jnp.ones_like(y.log_time) if weights is None else jnp.asarray(weights)
    counts = weights != 0
    location = jnp.matmul(jnp.where(counts[:, None], x, 0), params.coef, precision="highest")
    if offset is not None:
        location += jnp.where(counts, offset, 0)
    y = y._replace(log_time=jnp.where(counts, y.log_time, 0))
    log_scale = params.log_scale if dist.fixed_scale is None else jnp.log(dist.fixed_scale)
    precision = jnp.exp(-log_scale)
    return row_loglik(dist, y, weights, (y.log_time - location) * precision, precision).sum()

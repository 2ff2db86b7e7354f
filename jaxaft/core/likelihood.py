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


def row_loglik(dist: Distribution, y: Response, weight: Array, z: Array) -> Array:
    """A row's weighted term in its standardised residual z = (log t − μ)/σ, elementwise."""
    # A row of weight 0 may overflow. Masking the result is enough in forward mode, and masking z
    # too would make XLA compute each exponential three times.
    return jnp.where(weight != 0, weight * jnp.where(y.event, dist.log_pdf(z), dist.log_sf(z)), 0)


def log_jacobian(y: Response, weights: Array, precision: Array) -> Array:
    """What turns the events' densities of z into densities of time. `precision` is 1/σ."""
    at_events = jnp.where(y.event, weights, 0)
    return at_events.sum() * jnp.log(precision) - (at_events * y.log_time).sum()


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
    # In reverse mode, a masked result would still send 0 * inf through the gradient.
    counts = weights != 0
    location = jnp.matmul(jnp.where(counts[:, None], x, 0), params.coef, precision="highest")
    if offset is not None:
        location += jnp.where(counts, offset, 0)
    y = y._replace(log_time=jnp.where(counts, y.log_time, 0))
    log_scale = params.log_scale if dist.fixed_scale is None else jnp.log(dist.fixed_scale)
    precision = jnp.exp(-log_scale)
    z = (y.log_time - location) * precision
    return row_loglik(dist, y, weights, z).sum() + log_jacobian(y, weights, precision)

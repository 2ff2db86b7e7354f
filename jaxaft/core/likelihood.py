"""The log-likelihood, written once for one row."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxaft.core.distributions import WEIBULL, Distribution, as_distribution
from jaxaft.core.law import Law
from jaxaft.core.numerics import log_complement
from jaxaft.core.quadrature import gauss_legendre
from jaxaft.core.response import Response

# Below this width in z, two nodes integrate the density to 10⁻¹³.
_NARROW = 0.005


class Params(NamedTuple):
    """The parameters of log T = x'β + σW. `shape` is for laws of W that have one."""

    coef: Float[Array, " p"]
    log_scale: Float[Array, "*s"]
    """log σ; with a design for it, that design's coefficients."""
    shape: Float[Array, ""] | None = None


class Predictors(NamedTuple):
    """All that a row's distribution depends on. The fields broadcast against each other."""

    location: Array
    log_scale: Array
    shape: Array | None = None

    def standardise(self, log_time: Array) -> Array:
        return (log_time - self.location) * jnp.exp(-self.log_scale)

    def law(self, dist: Distribution) -> Law:
        return dist.law(jnp.exp(self.log_scale), self.shape)


def row_loglik(law: Law, y: Response, weight: Array, z: Array, precision: Any = None) -> Array:
    """A row's weighted term in its residual z = (log t − μ)/σ, with the density that of z.

    Intervals and delayed entry need `precision`, 1/σ, to place their other ends.
    """
    if y.width is None:
        term = jnp.where(y.event, law.log_pdf(z), law.log_sf(z))
    else:
        term = jnp.where(y.event, law.log_pdf(z), _log_probability(law, z, y.width, precision))
    if y.delay is not None:
        delayed = y.delay != jnp.inf
        at_entry = z - precision * jnp.where(delayed, y.delay, 0)
        term -= jnp.where(delayed, law.log_sf(at_entry), 0)
    # A row of weight 0 may overflow. Masking the result is enough in forward mode, and masking z
    # too would make XLA compute each exponential three times.
    return jnp.where(weight != 0, weight * term, 0)


def _log_probability(law: Law, z: Array, width: Array, precision: Array) -> Array:
    """Of the interval that starts at z, or of the tail that ends there."""
    is_interval = (width > 0) & (width < jnp.inf)
    gap = precision * jnp.where(is_interval, width, 1)
    log_cdf, log_sf = law.log_tails(jnp.stack(jnp.broadcast_arrays(z, z + gap)))
    # Subtracting within the smaller tail loses no digits, however far out the interval lies.
    upper_half = log_sf[0] < log_cdf[1]
    outer = jnp.where(upper_half, log_sf[0], log_cdf[1])
    fall = jnp.where(upper_half, log_sf[1], log_cdf[0]) - outer
    narrow = (gap < _NARROW) & (fall > -_NARROW)
    # Masking only the result would still send 0 * inf through the gradient.
    subtracts = is_interval & ~narrow & (fall > -50)
    wide = outer + jnp.where(subtracts, log_complement(jnp.where(subtracts, fall, -1)), 0)

    gap = jnp.where(is_interval & narrow, gap, _NARROW)
    first, second = (law.log_pdf(z + gap * node) for node in gauss_legendre(2)[0])
    half = jnp.where(is_interval & narrow, (second - first) / 2, 0)
    integrated = jnp.log(gap) + (first + second) / 2 + half**2 / 2
    one_sided = jnp.where(width < 0, log_cdf[0], log_sf[0])
    return jnp.where(is_interval, jnp.where(narrow, integrated, wide), one_sided)


def row_terms(dist: Distribution, y: Response, weight: Array, at: Predictors) -> Array:
    """Each row's weighted term on the time scale."""
    z = at.standardise(y.log_time)
    log_jacobian = jnp.where(y.event, weight * -(at.log_scale + y.log_time), 0)
    return row_loglik(at.law(dist), y, weight, z, jnp.exp(-at.log_scale)) + log_jacobian


def loglik(
    params: Params,
    x: ArrayLike,
    y: Response,
    *,
    dist: Distribution = WEIBULL,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    x_scale: ArrayLike | None = None,
) -> Float[Array, ""]:
    """The log-likelihood on the time scale, as R's survreg defines it.

    With z = (log t − x'β − offset)/σ, an event adds log f(z) − log σ − log t, and a censored row
    adds the log probability of its interval. Delayed entry subtracts log S at the entry time.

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
    x_scale : (n, s) array, optional
        A design for log σ, with its own intercept column.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> y = core.right_censored([1.0, 1.0], [True, False])
    >>> float(core.loglik(core.Params(jnp.zeros(1), 0.0), jnp.ones((2, 1)), y))
    -2.0
    """
    dist = as_distribution(dist)
    if (params.shape is None) != (dist.shape_limit is None):
        raise ValueError(f"Params needs a shape if and only if {dist.name!r} has one.")
    weights = jnp.ones_like(y.log_time) if weights is None else jnp.asarray(weights)
    # In reverse mode, a masked result would still send 0 * inf through the gradient.
    counts = weights != 0

    def linear(design: ArrayLike, coef: Array) -> Array:
        return jnp.matmul(jnp.where(counts[:, None], design, 0), coef, precision="highest")

    location = linear(x, params.coef) + (0 if offset is None else jnp.where(counts, offset, 0))
    log_scale = params.log_scale if x_scale is None else linear(x_scale, params.log_scale)
    if dist.fixed_scale is not None:
        log_scale = jnp.log(dist.fixed_scale)
    y = jax.tree.map(lambda field: jnp.where(counts, field, jnp.zeros_like(field)), y)
    shape = None if params.shape is None else jnp.asarray(params.shape, location.dtype)
    return row_terms(dist, y, weights, Predictors(location, log_scale, shape)).sum()

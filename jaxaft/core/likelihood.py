"""The log-likelihood, written once for one row."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxaft.core import reference as two_samples
from jaxaft.core.distributions import WEIBULL, Distribution, as_distribution
from jaxaft.core.law import Law
from jaxaft.core.numerics import dot, log_complement
from jaxaft.core.quadrature import gauss_legendre
from jaxaft.core.response import Response
from jaxaft.core.sampling import Sampling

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

    @classmethod
    def of(
        cls,
        params: Params,
        x: ArrayLike,
        dist: Distribution,
        offset: ArrayLike | None,
        x_scale: ArrayLike | None,
    ) -> Self:
        if (params.shape is None) != (dist.shape_limit is None):
            raise ValueError(f"Params needs a shape if and only if {dist.name!r} has one.")
        location = dot(x, params.coef) + (0 if offset is None else offset)
        log_scale = params.log_scale if x_scale is None else dot(x_scale, params.log_scale)
        if dist.fixed_scale is not None:
            log_scale = jnp.log(dist.fixed_scale)
        shape = None if params.shape is None else jnp.asarray(params.shape, location.dtype)
        return cls(location, jnp.asarray(log_scale, location.dtype), shape)

    def standardise(self, log_time: Array) -> Array:
        return (log_time - self.location) * jnp.exp(-self.log_scale)

    def law(self, dist: Distribution) -> Law:
        return dist.law(jnp.exp(self.log_scale), self.shape)


def row_loglik(
    law: Law, y: Response, weight: Array, z: Array, precision: Any = None, balance: Any = None
) -> Array:
    """A row's weighted term in its residual z = (log t − μ)/σ, with the density that of z.

    Intervals, delayed entry and sampling need `precision`, 1/σ. Reference rows need a `balance`.
    """
    # A reference row's time means nothing, and may lie where the density overflows.
    own = y.in_sample(z)
    censored = (
        law.log_sf(own) if y.width is None else _log_probability(law, own, y.width, precision)
    )
    term = jnp.where(y.event, law.log_pdf(own), censored)
    if y.delay is not None:
        delayed = y.delay != jnp.inf
        at_entry = z - precision * jnp.where(delayed, y.delay, 0)
        term -= jnp.where(delayed, law.log_sf(at_entry), 0)
    if y.sampling is not None:
        log_chance = y.sampling.log_chance(law, y.log_time, z, precision)
        term += y.sampling.log_weight(y.log_time) - log_chance
        if y.reference is not None:
            term = y.in_sample(term) + two_samples.membership(log_chance + balance, y.reference)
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


def find_balance(law: Law, y: Response, weights: Array, z: Array, precision: Array) -> Array | None:
    """What `row_loglik` needs to know of all the rows, if some are a reference sample."""
    if y.sampling is None or y.reference is None:
        return None
    log_chance = y.sampling.log_chance(law, y.log_time, z, precision)
    return two_samples.balance(log_chance, y.reference, weights)


def row_terms(dist: Distribution, y: Response, weight: Array, at: Predictors) -> Array:
    """Each row's weighted term on the time scale."""
    law, z, precision = at.law(dist), at.standardise(y.log_time), jnp.exp(-at.log_scale)
    log_jacobian = jnp.where(y.event, weight * -(at.log_scale + y.log_time), 0)
    balance = find_balance(law, y, weight, z, precision)
    return row_loglik(law, y, weight, z, precision, balance) + log_jacobian


def loglik(
    params: Params,
    x: ArrayLike,
    y: Response,
    *,
    dist: Distribution = WEIBULL,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    x_scale: ArrayLike | None = None,
    sampling: Sampling | None = None,
    reference: ArrayLike | None = None,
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
    sampling : SizeBiased, LengthBiased or CurrentDuration, optional
        The parameters are then the population's. Where the scheme's moment of T does not exist,
        the result is −inf.
    reference : (n,) boolean array, optional
        With `sampling`, the rows that are a sample of the population's covariates, for the full
        likelihood. Their part of `y` is ignored.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> y = core.right_censored([1.0, 1.0], [True, False])
    >>> float(core.loglik(core.Params(jnp.zeros(1), 0.0), jnp.ones((2, 1)), y))
    -2.0
    """
    dist = as_distribution(dist)
    weights = jnp.ones_like(y.log_time) if weights is None else jnp.asarray(weights)
    # In reverse mode, a masked result would still send 0 * inf through the gradient.
    x, offset, x_scale, y = jax.tree.map(
        lambda rows: jnp.where(weights != 0, rows.T, jnp.zeros_like(rows.T)).T,
        (
            *(a if a is None else jnp.asarray(a) for a in (x, offset, x_scale)),
            y.sampled(sampling, reference),
        ),
    )
    value = row_terms(dist, y, weights, Predictors.of(params, x, dist, offset, x_scale)).sum()
    if y.reference is not None:
        value -= two_samples.membership_by_chance(y.reference, weights)
    return value

"""The log-likelihood, written once for one row."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxaft.core.distributions import WEIBULL, Distribution, Law, takes_distribution
from jaxaft.core.likelihood import reference as two_samples
from jaxaft.core.likelihood.data import Data, Params, Predictors
from jaxaft.core.likelihood.response import Response
from jaxaft.core.likelihood.sampling import Sampling
from jaxaft.core.numerics import log_complement, safe_exponent
from jaxaft.core.quadrature import gauss_legendre

# Below this width in z, two nodes integrate the density to 10⁻¹³.
_NARROW = 0.005


def row_loglik(
    law: Law, y: Response, weight: Array, z: Array, inverse_scale: Any = None, intercept: Any = None
) -> Array:
    """A row's weighted term in its residual z = (log t − μ)/σ, with the density that of z.

    Intervals, delayed entry and sampling need 1/σ. Reference rows need their `intercept`.
    """
    # A reference row's time means nothing, and may lie where the density overflows.
    own = y.in_sample(z)
    if y.width is None:
        censored = law.log_sf(own)
    else:
        censored = _log_probability(law, own, y.width, inverse_scale)
    term = jnp.where(y.event, law.log_pdf(own), censored)
    if y.delay is not None:
        delayed = y.delay != jnp.inf
        at_entry = z - inverse_scale * jnp.where(delayed, y.delay, 0)
        term -= jnp.where(delayed, law.log_sf(at_entry), 0)
    if y.sampling is not None:
        log_chance = y.sampling.log_chance(law, y.log_time, z, inverse_scale)
        term += y.sampling.log_weight(y.log_time) - log_chance
        if y.reference is not None:
            term = y.in_sample(term) + two_samples.membership(log_chance + intercept, y.reference)
    # A row of weight 0 may overflow. Masking the result is enough in forward mode, and masking z
    # too would make XLA compute each exponential three times.
    return jnp.where(weight != 0, weight * term, 0)


def _log_probability(law: Law, z: Array, width: Array, inverse_scale: Array) -> Array:
    """Of the interval that starts at z, or of the tail that ends there."""
    is_interval = (width > 0) & (width < jnp.inf)
    gap = inverse_scale * jnp.where(is_interval, width, 1)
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


def find_reference_intercept(
    law: Law, y: Response, weights: Array, z: Array, inverse_scale: Array
) -> Array | None:
    """What `row_loglik` needs to know of all the rows, if some are a reference sample."""
    if y.sampling is None or y.reference is None:
        return None
    log_chance = y.sampling.log_chance(law, y.log_time, z, inverse_scale)
    return two_samples.reference_intercept(log_chance, y.reference, weights)


def reversible_z(law: Law, y: Response, weight: Array, z: Array) -> Array:
    """z, held back where a density that is not used would send 0 * inf through the gradient."""
    if y.width is not None:
        # So far above a left-censored time, its probability is 1 either way.
        is_certain = (y.width < 0) & jnp.isneginf(law.log_pdf(z + _NARROW))
        z = jnp.where(is_certain, jnp.minimum(z, safe_exponent(z)), z)
    return jnp.where(weight != 0, z, 0)


def row_terms(dist: Distribution, y: Response, weight: Array, at: Predictors) -> Array:
    """Each row's weighted term on the time scale."""
    law, z, inverse_scale = at.law(dist), at.standardise(y.log_time), jnp.exp(-at.log_scale)
    z = reversible_z(law, y, weight, z)
    log_jacobian = jnp.where(y.event, weight * -(at.log_scale + y.log_time), 0)
    intercept = find_reference_intercept(law, y, weight, z, inverse_scale)
    return row_loglik(law, y, weight, z, inverse_scale, intercept) + log_jacobian


@takes_distribution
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
    pointwise: bool = False,
) -> Float[Array, "*n"]:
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
    pointwise : bool
        Gives each row's weighted term, and not their sum.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> y = core.right_censored([1.0, 1.0], [True, False])
    >>> float(core.loglik(core.Params(jnp.zeros(1), 0.0), jnp.ones((2, 1)), y))
    -2.0
    """
    data = Data.checked(x, y.sampled(sampling, reference), offset, x_scale, weights)
    counts = jnp.ones_like(y.log_time) if weights is None else data.weights
    # In reverse mode, a masked result would still send 0 * inf through the gradient.
    data = jax.tree.map(lambda rows: jnp.where(counts != 0, rows.T, jnp.zeros_like(rows.T)).T, data)
    terms = row_terms(dist, data.y, counts, Predictors.of(params.by_name(data, dist), data))
    if data.y.reference is not None:
        terms -= two_samples.membership_by_chance(data.y.reference, counts)
    return terms if pointwise else terms.sum()

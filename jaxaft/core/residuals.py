"""How each row departs from a fitted model."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from jaxaft.core.distributions import Distribution
from jaxaft.core.likelihood import Predictors, Response, row_loglik, row_terms
from jaxaft.core.likelihood.sampling import CurrentDuration
from jaxaft.core.numerics import bisect, derivative


def scores(dist: Distribution, y: Response, at: Predictors) -> Array:
    """Each row's slopes in its location, its log σ and any shapes, side by side."""
    return _slopes(lambda at: loglik(dist, y, at), at)


def loglik(dist: Distribution, y: Response, at: Predictors) -> Array:
    """Each row's own term, with no weight."""
    return row_terms(dist, y, jnp.ones_like(y.log_time), at)


def log_chance(dist: Distribution, y: Response, at: Predictors) -> Array:
    """log E(w | x), under sampling with weight w."""
    z, inverse_scale = at.standardise(y.log_time), jnp.exp(-at.log_scale)
    return y.sampling.log_chance(at.law(dist), y.log_time, z, inverse_scale)  # type: ignore[union-attr]


def log_chance_slopes(dist: Distribution, y: Response, at: Predictors) -> Array:
    return _slopes(lambda at: log_chance(dist, y, at), at)


def _slopes(function: Callable[[Predictors], Array], at: Predictors) -> Array:
    leaves, structure = jax.tree.flatten(at)

    def shifted(shifts: Array) -> Array:
        moved = [leaf + shift for leaf, shift in zip(leaves, shifts, strict=True)]
        return function(jax.tree.unflatten(structure, moved))

    return jax.jacfwd(shifted)(jnp.zeros(len(leaves), at.location.dtype))


def standardised(dist: Distribution, y: Response, at: Predictors) -> Array:
    """(log t − μ)/σ at the recorded time, or at the middle of an interval on the log scale."""
    half = 0 if y.width is None else jnp.where(jnp.isfinite(y.width), y.width / 2, 0)
    return at.standardise(y.log_time + half)


def cox_snell(dist: Distribution, y: Response, at: Predictors) -> Array:
    """The cumulative hazard since entry; where the event lies in an interval, its mean there.

    Under sampling it is that of the sampled law, for times that are not censored.
    """
    law = at.law(dist)
    if y.sampling is not None:
        log_sf = y.sampling.log_sf(law, at.standardise(y.log_time), jnp.exp(-at.log_scale))
        return jnp.maximum(-log_sf, 0)
    hazard = -law.log_sf(at.standardise(y.log_time))
    if y.width is not None:
        start = jnp.where(y.width < 0, 0, hazard)
        rise = -law.log_tails(at.standardise(y.log_time + jnp.maximum(y.width, 0)))[1] - start
        # Given its start, the cumulative hazard at the event is a truncated unit exponential.
        further = jnp.where(rise > 1e-5, 1 - rise / jnp.expm1(rise), rise / 2)
        hazard = jnp.where(y.has_event, start + further, hazard)
    if y.delay is not None:
        hazard += jnp.where(y.delay < jnp.inf, law.log_sf(at.standardise(y.log_time - y.delay)), 0)
    return hazard


def martingale(dist: Distribution, y: Response, at: Predictors) -> Array:
    return (y.has_event | isinstance(y.sampling, CurrentDuration)) - cox_snell(dist, y, at)


def unbiased(dist: Distribution, y: Response, at: Predictors) -> Array:
    """The value of W at the quantile that a sampled time has in its own law."""
    return at.law(dist).inverse_log_sf(-jnp.maximum(cox_snell(dist, y, at), 1e-12))


def deviance(dist: Distribution, y: Response, at: Predictors) -> Array:
    """The signed root of twice what a row would gain with a location of its own."""
    law, inverse_scale, z = at.law(dist), jnp.exp(-at.log_scale), at.standardise(y.log_time)

    def term(y: Response, z: Array) -> Array:
        return row_loglik(law, y, jnp.ones_like(z), z, inverse_scale)

    # Exact times from 0 all peak at the same z, which is then found once.
    is_plain = y.width is None and y.delay is None and y.sampling is None
    peaked = replace(y, event=jnp.asarray(True)) if is_plain else y
    like = jnp.zeros_like(inverse_scale) if is_plain else z
    peak = bisect(derivative(lambda z: term(peaked, z)), like)
    width = jnp.where(y.event, 0, jnp.inf) if y.width is None else y.width
    has_peak = jnp.isfinite(width) | (y.sampling is not None)
    gain = jnp.where(has_peak, term(peaked, peak), 0) - term(y, z)
    sign = jnp.sign(jnp.where(has_peak, z - peak, width))
    return sign * jnp.sqrt(2 * jnp.maximum(gain, 0))

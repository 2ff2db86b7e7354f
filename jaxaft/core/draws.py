"""Random samples from a model, biased or not. The same key gives the same draws."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxaft.core import programs
from jaxaft.core.distributions import WEIBULL, Distribution, takes_distribution
from jaxaft.core.likelihood import Params, Sampling
from jaxaft.core.likelihood.sampling import CurrentDuration, LengthBiased, SizeBiased
from jaxaft.core.prediction import predictors
from jaxaft.core.shapes import check_shape

_SIZE_BIASED = SizeBiased()


class Cohort(NamedTuple):
    """Prevalent cases, with both times measured from onset."""

    entry: Float[Array, " n"]
    time: Float[Array, " n"]
    event: Bool[Array, " n"]


@takes_distribution
@programs.jit()
def draw_times(
    key: Array,
    params: Params,
    x: ArrayLike,
    *,
    dist: Distribution = WEIBULL,
    sampling: Sampling | None = None,
    offset: ArrayLike | None = None,
    x_scale: ArrayLike | None = None,
) -> Float[Array, " n"]:
    """One time for each row of x: the design in which the covariates are fixed.

    Parameters
    ----------
    key : PRNG key
    params, x, dist, offset, x_scale
        The population's model, as in `loglik`.
    sampling : SizeBiased, LengthBiased or CurrentDuration, optional
        Where the moment that it needs does not exist, the time is NaN.

    Examples
    --------
    >>> import jax, jax.numpy as jnp
    >>> from jaxaft import core
    >>> unit, x = core.Params(jnp.zeros(1), 0.0), jnp.ones((40_000, 1))  # a mean of 1
    >>> time = core.draw_times(jax.random.key(0), unit, x, sampling=core.SizeBiased())
    >>> round(float(time.mean()), 1)
    2.0
    """
    at = predictors(params, x, dist, offset, x_scale)
    law, scale = at.law(dist), jnp.exp(at.log_scale) * jnp.ones_like(at.location)
    if sampling is None:
        return jnp.exp(at.location + scale * law.draw(key, scale))
    spells, moments = jax.random.split(key)
    tilt = sampling.order * scale
    time = jnp.exp(at.location + scale * law.draw_tilted(spells, tilt))
    if isinstance(sampling, CurrentDuration):
        time *= 1 - jax.random.uniform(moments, time.shape, time.dtype)
    has_moment = jnp.isfinite(law.log_mgf(sampling.order * jnp.exp(at.log_scale)))
    return jnp.where(has_moment, time, jnp.nan)


@takes_distribution
@programs.jit("count")
def draw_rows(
    key: Array,
    params: Params,
    x: ArrayLike,
    count: int,
    *,
    dist: Distribution = WEIBULL,
    sampling: Sampling = _SIZE_BIASED,
    offset: ArrayLike | None = None,
    x_scale: ArrayLike | None = None,
) -> Int[Array, " count"]:
    """Which of the population's rows `x` are sampled, in the design that draws whole units.

    Rows are drawn with replacement, in proportion to E(Tᵏ | x). `draw_times` or `draw_cohort` on
    those rows, with another key, completes the sample.

    Examples
    --------
    >>> import jax, jax.numpy as jnp
    >>> from jaxaft import core
    >>> params = core.Params(jnp.log(jnp.array([1.0, 4.0])), 0.0)  # 4 times as long in row 1
    >>> rows = core.draw_rows(jax.random.key(0), params, jnp.array([[1, 0], [1, 1]]), 40_000)
    >>> round(float(rows.mean()), 2)
    0.8
    """
    at = predictors(params, x, dist, offset, x_scale)
    chance = sampling.log_chance(at.law(dist), at.location, jnp.zeros(()), jnp.exp(-at.log_scale))
    # A row with no such moment is always drawn, so that its NaN time shows.
    shares = jax.nn.softmax(jnp.minimum(chance, jnp.finfo(chance.dtype).max))
    return jax.random.choice(key, len(shares), (count,), p=shares)


@takes_distribution
@programs.jit()
def draw_cohort(
    key: Array,
    params: Params,
    x: ArrayLike,
    follow_up: ArrayLike = jnp.inf,
    *,
    dist: Distribution = WEIBULL,
    offset: ArrayLike | None = None,
    x_scale: ArrayLike | None = None,
) -> Cohort:
    """A prevalent case for each row of x, under stationary onsets.

    `follow_up` is how long after entry each case is censored: a number or an (n,) array.

    Examples
    --------
    >>> import jax, jax.numpy as jnp
    >>> from jaxaft import core
    >>> unit, x = core.Params(jnp.zeros(1), 0.0), jnp.ones((40_000, 1))
    >>> cohort = core.draw_cohort(jax.random.key(0), unit, x, follow_up=jnp.log(2))
    >>> round(float(cohort.event.mean()), 1)  # an exponential time has no memory
    0.5
    """
    spells, moments = jax.random.split(key)
    whole = draw_times(
        spells, params, x, dist=dist, sampling=LengthBiased(), offset=offset, x_scale=x_scale
    )
    check_shape("follow_up", follow_up, whole.shape, ())
    entry = whole * jax.random.uniform(moments, whole.shape, whole.dtype)
    return Cohort(entry, jnp.minimum(whole, entry + follow_up), whole <= entry + follow_up)

"""Gamma variates on the log scale. On CPU, `jax.random.loggamma` takes ten times as long."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxaft.core.numerics import while_loop


def log_gamma_over_mean(key: Array, shape: Array) -> Array:
    """log(G/shape) for a gamma G of each shape, by Marsaglia and Tsang's rejection.

    The ratio keeps its digits however large the shape. A shape that is not positive gives NaN.
    It carries no derivative.
    """
    size, dtype = shape.shape, shape.dtype
    shape = lax.stop_gradient(jnp.where(shape > 0, shape, jnp.nan))
    # The method needs a shape of 1 or more, and a smaller one is made from the next above it.
    boost = jnp.where(shape < 1, 1, 0)
    excess = shape + boost - 1 / 3

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, draws, done = state
        key, first, second = jax.random.split(key, 3)
        normal = jax.random.normal(first, size, dtype)
        e = normal * lax.rsqrt(9 * excess)
        log_growth = jnp.log1p(e)
        # The log chance to accept. Its terms up to e³ cancel, so a small e takes the series.
        series = -(e**4) * (1 / 4 - e / 5)
        tail = jnp.where(jnp.abs(e) < 0.02, series, log_growth - e + e**2 / 2 - e**3 / 3)
        accept = (e > -1) & (-jax.random.exponential(second, size, dtype) < 3 * excess * tail)
        return key, jnp.where(done, draws, 3 * log_growth), done | accept

    key, boosting = jax.random.split(key)
    start = key, jnp.zeros_like(shape), ~jnp.isfinite(shape)
    _, draws, _ = while_loop(lambda state: ~state[2].all(), attempt, start)
    shrink = boost * jax.random.exponential(boosting, size, dtype)
    return draws + jnp.log1p((boost - 1 / 3) / shape) - shrink / shape

"""Scalar functions whose first two derivatives stay accurate in the tails."""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def softplus(z: Array) -> Array:
    """log(1 + eᶻ). Its derivatives reuse the one exponential, unlike `jax.nn.softplus`'s."""
    # `abs` and `maximum` would give the wrong derivatives at exactly 0.
    positive = z > 0
    return jnp.where(positive, z, 0) + jnp.log1p(jnp.exp(jnp.where(positive, -z, z)))


def normal_log_sf(z: Array) -> Array:
    """log P(Z > z). `log_ndtr` is slower, and its second derivative fails far in the tail."""
    # Past the switch, the squared tail probability in the derivatives would underflow.
    switch = 20.0 if jnp.finfo(z.dtype).bits == 64 else 7.0
    far = z > switch
    # Masking only the result would still send 0 * inf through the gradient.
    z_near, z_far = jnp.where(far, 0, z), jnp.where(far, z, switch)
    reciprocal = 1 / z_far
    series = jnp.ones_like(z)
    for odd in range(13, 0, -2):
        series = 1 - odd * reciprocal**2 * series
    tail = jnp.where(far, series * reciprocal, 0.5 * erfc(z_near * math.sqrt(0.5)))
    return jnp.log(tail) - jnp.where(far, 0.5 * z_far**2 + LOG_SQRT_2PI, 0)

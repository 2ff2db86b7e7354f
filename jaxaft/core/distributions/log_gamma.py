"""Prentice's standardised log-gamma law, which the gamma and generalised gamma share.

W = log(G/k)/Q for G gamma with shape k = 1/Q². It is the minimum extreme value law at Q = 1 and
the normal at Q = 0. `gammainc` has no second derivative in k and its logarithm underflows, so a
tail is integrated directly, in a form that is smooth through Q = 0.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from jaxaft.core import numerics
from jaxaft.core.distributions.law import Law
from jaxaft.core.distributions.variates import log_gamma_over_mean
from jaxaft.core.numerics import LOG_SQRT_2PI, exp_remainder, safe_exponent, stirling_error
from jaxaft.core.quadrature import gauss_legendre

TAIL_NODES = 24
"""These give a relative error below 10⁻¹¹ for |Q| up to 10, and 10⁻⁹ up to 30."""
_DEPTH = 30.0


def _fall(z: Array, q: Array) -> Array:
    """How far the log density at z lies below its peak at 0."""
    return z**2 * exp_remainder(q * z)


@dataclass(frozen=True, eq=False)
class LogGamma(Law):
    q: Array

    def log_pdf(self, z: Array) -> Array:
        return -_fall(z, self.q) - stirling_error(self.q**2) - LOG_SQRT_2PI

    def log_sf(self, z: Array) -> Array:
        return self.log_tails(z)[1]

    def log_tails(self, z: Array) -> tuple[Array, Array]:
        z = self._clipped(z)
        return numerics.both_tails(z, self.log_pdf(z) + self._log_mills(z))

    def log_hazard(self, z: Array) -> Array:
        return jnp.where(z < 0, super().log_hazard(z), -self._log_mills(self._clipped(z)))

    def log_mgf(self, s: Array) -> Array:
        exists = s * self.q > -1
        shift = jnp.where(exists, s * self.q, 0)
        small = jnp.abs(shift) < 1e-4
        log_growth = jnp.log1p(shift)
        series = 1 - shift / 2 + shift**2 / 3
        ratio = jnp.where(small, series, log_growth / jnp.where(small, 1, shift))
        # log Γ(k + s/Q) − log Γ(k) − (s/Q) log k, with Stirling's terms cancelled by hand.
        value = (s * ratio) ** 2 * (1 + shift) * exp_remainder(-log_growth) - log_growth / 2
        value += stirling_error(self.q**2 / (1 + shift)) - stirling_error(self.q**2)
        return jnp.where(exists, value, jnp.inf)

    def draw(self, key: Array, like: Array) -> Array:
        return self.draw_tilted(key, jnp.zeros_like(like))

    def draw_tilted(self, key: Array, tilt: Array) -> Array:
        # This close to 0, the law is the normal to within a part in a million.
        q = jnp.where(jnp.abs(self.q) < 1e-6, 1e-6, self.q)
        return (draw_log_gamma(key, (1 + tilt * q) / q**2) + jnp.log1p(tilt * q)) / q

    def _clipped(self, z: Array) -> Array:
        """z, stopped short of overflow, where the tail is 0 already."""
        far = self.q * z > safe_exponent(z)
        return jnp.where(far, safe_exponent(z) / jnp.where(far, self.q, 1), z)

    def _log_mills(self, z: Array) -> Array:
        """The log of the tail that lies beyond z as seen from 0, over the density at z."""
        # The lower tail at (z, Q) is the upper tail at (−z, −Q).
        z, q = (jnp.where(z < 0, -value, value) for value in (z, self.q))
        # At a distance t past z, the log density has fallen by slope·t + bend·fall(t).
        slope, bend = z * (1 + q * z * exp_remainder(q * z)), jnp.exp(q * z)
        t, weights = _tail_rule(*map(lax.stop_gradient, (slope, bend, q)))
        return jnp.log((weights * jnp.exp(-slope * t - bend * _fall(t, q))).sum(axis=0))


def draw_log_gamma(key: Array, shape: Array) -> Array:
    """`log_gamma_over_mean`, which moves with the shape as its quantile does."""

    def log_odds(value: Array, shape: Array) -> Array:
        return jnp.subtract(*LogGamma(shape**-0.5).log_tails(value * shape**0.5))

    return numerics.at_level(log_odds, log_gamma_over_mean(key, shape), shape)


def _tail_rule(slope: Array, bend: Array, q: Array) -> tuple[Array, Array]:
    """Nodes and weights, on a new first axis, out to where the density has fallen by `_DEPTH`."""
    size, normal_end = jnp.abs(q), jnp.sqrt(2 * _DEPTH / bend)
    slow_end = normal_end + size * _DEPTH / bend
    fast_end = jnp.minimum(normal_end, jnp.log1p(size * slow_end) / size)
    end = jnp.minimum(jnp.where(q > 0, fast_end, slow_end), _DEPTH / jnp.abs(slope))
    for _ in range(2):
        fall = _fall(end, q)
        end -= (slope * end + bend * fall - _DEPTH) / (slope + bend * (end + q * fall))

    # For Q < 0 the tail is long but bends sharply at its start, so the nodes crowd there.
    unit = jnp.minimum(jnp.where(q < 0, 4 / size, jnp.inf), 20 * end)
    span = jnp.log1p(end / unit)
    rule = jnp.asarray(gauss_legendre(TAIL_NODES), span.dtype)
    nodes, weights = rule.reshape(2, -1, *(1,) * span.ndim)
    distance = unit * jnp.exp(span * nodes)
    return distance - unit, span * weights * distance

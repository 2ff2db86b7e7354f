"""The law of the error W in log T = x'β + σW: two functions, and all that follows from them."""

from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxaft.core.numerics import at_level, bisect, derivative, log_complement
from jaxaft.core.quadrature import log_tilted_integral

_FAR = 20.0, 80.0, 600.0, 1e6
# The Cauchy, the heaviest tail in use, leaves e⁻¹⁵ beyond the farthest point.
_LOG_LEAST_NEVER = -13.0


class Law(ABC):
    """Every method works elementwise. A law overrides those that it has in closed form."""

    @property
    def bulk(self) -> Any:
        """Roughly where the density is highest. Integrals have their finest panels there."""
        return 0

    @abstractmethod
    def log_pdf(self, z: Array) -> Array:
        """The log density of W."""

    @abstractmethod
    def log_sf(self, z: Array) -> Array:
        """log P(W > z)."""

    def sf_table(self, by_time: Array, by_row: Array) -> Array:
        """P(W > z), for z the sum of a row vector and a column vector."""
        return jnp.exp(self.log_sf(by_time + by_row))

    def log_tails(self, z: Array) -> tuple[Array, Array]:
        """log P(W ≤ z) and log P(W > z), each accurate where it is small."""
        log_sf = self.log_sf(z)
        return log_complement(log_sf), log_sf

    def log_hazard(self, z: Array) -> Array:
        return self.log_pdf(z) - self.log_sf(z)

    def inverse_log_sf(self, log_sf: Array) -> Array:
        """The z at which log P(W > z) has this value."""
        z = bisect(lambda z: self.log_sf(z) - log_sf, log_sf)
        # A Newton step sharpens the root, and gives it its first derivatives.
        z += (self.log_sf(z) - log_sf) * lax.stop_gradient(jnp.exp(-self.log_hazard(z)))
        return jnp.where(log_sf <= self._log_never(log_sf), jnp.inf, z)

    def log_partial_mgf(self, s: Array, lower: Any, upper: Any, factor: Any = jnp.ones_like) -> Any:
        """log E[exp(sW)·factor(W); lower < W < upper]."""
        return log_tilted_integral(self.log_pdf, s, lower, upper, factor, self.bulk)

    def log_mgf(self, s: Array) -> Array:
        """log E exp(sW) for s > 0; infinite where that does not exist."""
        # The farthest point at which the density can still be computed shows how fast it falls.
        decay = jnp.asarray(jnp.inf, s.dtype)
        for far in _FAR:
            slope = derivative(self.log_pdf)(jnp.asarray(far, s.dtype))
            decay = jnp.where(jnp.isfinite(slope), -slope, decay)
        value = self.log_partial_mgf(s, -jnp.inf, jnp.inf)
        return jnp.where((s < decay) & (self._log_never(s) == -jnp.inf), value, jnp.inf)

    def _log_never(self, like: Array) -> Array:
        """log P(W = ∞), as in a law with a cured share. The density does not show it."""
        level = jnp.asarray(-jnp.inf, like.dtype)
        for far in _FAR[1:]:
            log_sf = lax.stop_gradient(self.log_sf(jnp.asarray(far, like.dtype)))
            level = jnp.where(jnp.isnan(log_sf), level, log_sf)
        return jnp.where(level > _LOG_LEAST_NEVER, level, -jnp.inf)

    def log_excess(self, s: Array, z: Array) -> Array:
        """log E max(exp(sW) − exp(sz), 0), where E exp(sW) exists."""
        return self.log_partial_mgf(s, z, jnp.inf, lambda w: -jnp.expm1(s * (z - w)))

    def draw(self, key: Array, like: Array) -> Array:
        """Values of W, in the shape and type of `like`."""
        return self.inverse_log_sf(-_positive_exponential(key, like))

    def draw_tilted(self, key: Array, tilt: Array) -> Array:
        """A value for each tilt s, from the density proportional to exp(sw)·f(w)."""

        def log_sf(z: Array, tilt: Array) -> Array:
            return self.log_partial_mgf(tilt, z, jnp.inf) - self.log_mgf(tilt)

        def invert(row: tuple[Array, Array]) -> Array:
            tilt, fall = row
            return at_level(log_sf, bisect(lambda z: log_sf(z, tilt) + fall, tilt), tilt)

        # In batches, since each value holds all the rule's nodes.
        rows = tilt.ravel(), _positive_exponential(key, tilt).ravel()
        return lax.map(invert, rows, batch_size=256).reshape(tilt.shape)


def _positive_exponential(key: Array, like: Array) -> Array:
    """A draw of exactly 0 would be the end of the law's range."""
    draws = jax.random.exponential(key, like.shape, like.dtype)
    return jnp.maximum(draws, jnp.finfo(like.dtype).eps / 2)

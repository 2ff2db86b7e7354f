"""The built-in distributions, and the names that `dist=` takes."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import erfc, ndtri

from jaxaft.core import numerics
from jaxaft.core.distributions.base import Distribution, OneLaw, Parameter
from jaxaft.core.distributions.law import Law
from jaxaft.core.distributions.log_gamma import TAIL_NODES, LogGamma, draw_log_gamma
from jaxaft.core.numerics import (
    LOG_SQRT_2PI,
    log_complement,
    normal_log_sf,
    safe_exponent,
    softplus,
)


@dataclass(frozen=True)
class Weibull(OneLaw):
    """Times whose logarithm has minimum extreme value errors. The Weibull shape is 1/σ."""

    name = "Weibull"
    concave = True
    contains = ("Exponential",)
    typical_time = "characteristic life"
    usual_shape = "Weibull shape 1/σ", -1

    def log_sf(self, z: Array) -> Array:
        return -jnp.exp(z)

    def log_pdf(self, z: Array) -> Array:
        return z + self.log_sf(z)

    def sf_table(self, by_time: Array, by_row: Array) -> Array:
        # A product saves an exponential per cell, unless one of its factors would overflow.
        factors = jnp.maximum(by_time.max(), jnp.abs(by_row).max()) < safe_exponent(by_row)
        return lax.cond(
            factors,
            lambda: jnp.exp(self.log_sf(by_time) * jnp.exp(by_row)),
            lambda: jnp.exp(self.log_sf(by_time + by_row)),
        )

    def log_tails(self, z: Array) -> tuple[Array, Array]:
        log_sf, far = self.log_sf(jnp.minimum(z, safe_exponent(z))), z < -15
        log_cdf = log_complement(jnp.where(far, -1, log_sf))
        return jnp.where(far, z + log_sf / 2, log_cdf), log_sf

    def log_hazard(self, z: Array) -> Array:
        return z

    def inverse_log_sf(self, log_sf: Array) -> Array:
        return jnp.log(-log_sf)

    def log_mgf(self, s: Array) -> Array:
        return numerics.log_factorial(s)

    def draw_tilted(self, key: Array, tilt: Array) -> Array:
        return draw_log_gamma(key, 1 + tilt) + jnp.log1p(tilt)


@dataclass(frozen=True)
class Exponential(Weibull):
    """Times with a constant hazard: the Weibull with σ = 1."""

    name = "Exponential"
    fixed_scale = 1.0
    typical_time = "mean"


@dataclass(frozen=True)
class LogNormal(OneLaw):
    """Times whose logarithm has normal errors."""

    name = "Lognormal"
    concave = True
    typical_time = "median"

    def log_sf(self, z: Array) -> Array:
        return normal_log_sf(z)

    def log_pdf(self, z: Array) -> Array:
        return -0.5 * z**2 - LOG_SQRT_2PI

    def sf_table(self, by_time: Array, by_row: Array) -> Array:
        return erfc((by_time + by_row) * 0.5**0.5) / 2

    def log_tails(self, z: Array) -> tuple[Array, Array]:
        return numerics.both_tails(z, normal_log_sf(jnp.where(z < 0, -z, z)))

    def inverse_log_sf(self, log_sf: Array) -> Array:
        # Past the switch, the probability would underflow.
        far = log_sf < -safe_exponent(log_sf)
        near = jnp.where(far, -1, log_sf)
        z = jnp.where(near < -1, -ndtri(jnp.exp(near)), ndtri(-jnp.expm1(near)))
        beyond = jnp.sqrt(-2 * jnp.where(far, log_sf, -1))
        for _ in range(4):
            beyond += (self.log_sf(beyond) - log_sf) * jnp.exp(-self.log_hazard(beyond))
        return jnp.where(far, beyond, z)

    def log_mgf(self, s: Array) -> Array:
        return s**2 / 2

    def draw(self, key: Array, like: Array) -> Array:
        return jax.random.normal(key, like.shape, like.dtype)

    def draw_tilted(self, key: Array, tilt: Array) -> Array:
        return tilt + self.draw(key, tilt)


@dataclass(frozen=True)
class LogLogistic(OneLaw):
    """Times whose logarithm has logistic errors. The mean is infinite if σ is 1 or more."""

    name = "Log-logistic"
    concave = True
    typical_time = "median"

    def log_sf(self, z: Array) -> Array:
        return -softplus(z)

    def log_pdf(self, z: Array) -> Array:
        return z + 2 * self.log_sf(z)

    def sf_table(self, by_time: Array, by_row: Array) -> Array:
        return 1 / (1 + jnp.exp(by_time + by_row))

    def log_tails(self, z: Array) -> tuple[Array, Array]:
        return self.log_sf(-z), self.log_sf(z)

    def inverse_log_sf(self, log_sf: Array) -> Array:
        return log_complement(log_sf) - log_sf

    def log_mgf(self, s: Array) -> Array:
        return jnp.where(s < 1, -jnp.log(jnp.sinc(s)), jnp.inf)

    def draw_tilted(self, key: Array, tilt: Array) -> Array:
        # A logistic value is the difference of two extreme values.
        first, second = WEIBULL.draw_tilted(key, jnp.stack([tilt, -tilt]))
        return first - second


@dataclass(frozen=True)
class Gamma(Distribution):
    """Gamma times with mean exp(x'β) and shape 1/σ²: the generalised gamma with Q = σ."""

    name = "Gamma"
    uses_scale = True
    nodes = TAIL_NODES
    # Its likelihood is not concave, but benchmarks/maxima.py has never found a second maximum.
    has_one_maximum = True
    contains = ("Exponential",)
    typical_time = "mean"
    usual_shape = "gamma shape 1/σ²", -2

    def law(self, scale: Any, shapes: tuple[Any, ...]) -> Law:
        return LogGamma(scale)


@dataclass(frozen=True)
class GeneralisedGamma(Distribution):
    """Prentice's form, with shape Q: the Weibull at Q = 1 and the lognormal at Q = 0."""

    name = "Generalised gamma"
    # It starts from the Weibull, the lognormal and the Weibull's mirror image.
    parameters = (Parameter("(shape)", (1.0, 0.0, -1.0), bounds=(-10.0, 10.0), symbol="Q"),)
    nodes = TAIL_NODES
    contains = "Exponential", "Weibull", "Lognormal", "Gamma"

    def law(self, scale: Any, shapes: tuple[Any, ...]) -> Law:
        return LogGamma(*shapes)


@dataclass(frozen=True)
class Burr(Distribution):
    """Burr XII times, with P(W > z) = (1 + eᶻ)⁻ᵏ: log-logistic at k = 1, and Weibull as k grows."""

    name = "Burr XII"
    # At the upper bound it is the Weibull to five digits, and at the lower nearly the Pareto.
    parameters = (Parameter("log_k", (0.0, 2.0, -1.5), bounds=(-5.0, 10.0)),)
    contains = ("Log-logistic",)

    def law(self, scale: Any, shapes: tuple[Any, ...]) -> Law:
        return _BurrLaw(*shapes)


@dataclass(frozen=True, eq=False)
class _BurrLaw(Law):
    log_k: Array

    @property
    def bulk(self) -> Array:
        return -self.log_k

    def log_sf(self, z: Array) -> Array:
        return -jnp.exp(self.log_k) * softplus(z)

    def log_pdf(self, z: Array) -> Array:
        return self.log_hazard(z) + self.log_sf(z)

    def log_hazard(self, z: Array) -> Array:
        return self.log_k - softplus(-z)

    def log_tails(self, z: Array) -> tuple[Array, Array]:
        # The log of the cumulative hazard, k·softplus(z), has the Weibull's law of W.
        far = z < -30
        log_softplus = jnp.where(far, z, jnp.log(softplus(jnp.where(far, 0, z))))
        return WEIBULL.log_tails(self.log_k + log_softplus)

    def inverse_log_sf(self, log_sf: Array) -> Array:
        return LogLogistic().inverse_log_sf(log_sf * jnp.exp(-self.log_k))

    def log_mgf(self, s: Array) -> Array:
        """log Γ(1 + s)·Γ(k − s)/Γ(k)."""
        k = jnp.exp(self.log_k)
        rest = jnp.where(s < k, k - s, 1)
        value = (
            numerics.log_factorial(s)
            + numerics.log_factorial(rest)
            - numerics.log_factorial(k)
            + jnp.log(k / rest)
        )
        return jnp.where(s < k, value, jnp.inf)

    def draw_tilted(self, key: Array, tilt: Array) -> Array:
        # exp(W) is a ratio of two gamma variates, with shapes 1 + tilt and k − tilt.
        first, second = WEIBULL.draw_tilted(key, jnp.stack([tilt, jnp.expm1(self.log_k) - tilt]))
        return first - second


WEIBULL = Weibull()
BY_NAME: dict[str, Distribution] = {
    "weibull": WEIBULL,
    "lognormal": LogNormal(),
    "loglogistic": LogLogistic(),
    "exponential": Exponential(),
    "gamma": Gamma(),
    "gengamma": GeneralisedGamma(),
    "burr": Burr(),
}

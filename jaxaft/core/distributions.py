"""The laws of the error W in log T = x'β + σW."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import jax.numpy as jnp
from jax import Array

from jaxaft.core.numerics import LOG_SQRT_2PI, normal_log_sf, softplus


@runtime_checkable
class Distribution(Protocol):
    """A hashable value with a log-concave error density. Its methods work elementwise."""

    @property
    def name(self) -> str:
        """What reports call it."""

    @property
    def fixed_scale(self) -> float | None:
        """σ, or None if it is estimated."""

    def log_pdf(self, z: Array) -> Array:
        """The log density of W."""

    def log_sf(self, z: Array) -> Array:
        """log P(W > z)."""


@dataclass(frozen=True)
class Weibull:
    """Times whose logarithm has minimum extreme value errors. The Weibull shape is 1/σ."""

    name: ClassVar[str] = "Weibull"
    fixed_scale: ClassVar[float | None] = None

    def log_sf(self, z: Array) -> Array:
        return -jnp.exp(z)

    def log_pdf(self, z: Array) -> Array:
        return z + self.log_sf(z)


@dataclass(frozen=True)
class Exponential(Weibull):
    """Times with a constant hazard: the Weibull with σ = 1."""

    name: ClassVar[str] = "Exponential"
    fixed_scale: ClassVar[float | None] = 1.0


@dataclass(frozen=True)
class LogNormal:
    """Times whose logarithm has normal errors."""

    name: ClassVar[str] = "Lognormal"
    fixed_scale: ClassVar[float | None] = None

    def log_sf(self, z: Array) -> Array:
        return normal_log_sf(z)

    def log_pdf(self, z: Array) -> Array:
        return -0.5 * z**2 - LOG_SQRT_2PI


@dataclass(frozen=True)
class LogLogistic:
    """Times whose logarithm has logistic errors."""

    name: ClassVar[str] = "Log-logistic"
    fixed_scale: ClassVar[float | None] = None

    def log_sf(self, z: Array) -> Array:
        return -softplus(z)

    def log_pdf(self, z: Array) -> Array:
        return z + 2 * self.log_sf(z)


WEIBULL = Weibull()

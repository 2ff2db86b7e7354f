"""A distribution that a user gives as two functions."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar, cast

import jax.numpy as jnp
from jax import Array

from jaxaft.core.distributions.base import Distribution, OneLaw, Parameter
from jaxaft.core.distributions.law import Law
from jaxaft.core.quadrature import gauss_legendre

# Within this, two nodes integrate a density to 10⁻¹⁴. Beyond it, 1 − z² keeps 12 digits of z².
_NEAR_ZERO = 0.01
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Custom(OneLaw):
    """Your own law of W, from two elementwise functions written with `jax.numpy`.

    Parameters
    ----------
    log_density, log_survival : callable
        log f(z) and log P(W > z), for a smooth density on the whole line whose bulk lies near 0.
        Any shapes follow z: by name if the function has their names, and otherwise in order.
    shapes : dict, optional
        The name of each shape that is to be estimated, and its start or a list of starts.
    bounds : dict, optional
        For some shapes, the range in which to estimate them. Give one wherever the law tends to
        another as the shape grows, or data from that other law will have no estimate.
    name : str

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> frechet = core.Custom(
    ...     lambda z: -z - jnp.exp(-z), lambda z: jnp.log(-jnp.expm1(-jnp.exp(-z))), name="Fréchet"
    ... )
    >>> round(float(frechet.inverse_log_sf(jnp.log(0.5))), 4)  # the median of W, −log log 2
    0.3665
    """

    log_density: Callable[..., Array]
    log_survival: Callable[..., Array]
    _: KW_ONLY
    shapes: InitVar[Mapping[str, Any] | None] = None
    bounds: InitVar[Mapping[str, tuple[float, float]] | None] = None
    name: str = "Custom"
    parameters: tuple[Parameter, ...] = ()
    fingerprint: str = field(default="", repr=False)
    """Of what the functions computed when a fit took them, so that no compiled code goes stale."""

    def __post_init__(self, shapes: Any, bounds: Any) -> None:
        shapes, bounds = shapes or {}, bounds or {}
        if not isinstance(shapes, Mapping) or not set(bounds) <= set(shapes):
            raise ValueError(
                "shapes= gives each shape's start, and bounds= the ranges of some of those shapes, "
                "as in shapes={'log_k': 0.0}, bounds={'log_k': (-5, 5)}."
            )
        ranges = {name: _floats(ends) for name, ends in bounds.items()}
        declared = (Parameter(key, _floats(shapes[key]), bounds=ranges.get(key)) for key in shapes)
        object.__setattr__(self, "parameters", (*self.parameters, *declared))

    def law(self, scale: Any, shapes: tuple[Any, ...]) -> Law:
        if not self.parameters:
            return self
        named = {own.name: value for own, value in zip(self.parameters, shapes, strict=True)}
        density, survival = (_bind(f, named) for f in (self.log_density, self.log_survival))
        return replace(self, log_density=density, log_survival=survival, parameters=())

    def log_sf(self, z: Array) -> Array:
        return self.log_survival(z)

    def log_pdf(self, z: Array) -> Array:
        return self.log_density(z)


def _floats(values: Any) -> Any:
    return tuple(map(float, values if isinstance(values, list | tuple) else [values]))


def _bind(function: Callable[..., Array], shapes: dict[str, Any]) -> Callable[[Array], Array]:
    """By position alone, a dict in another order than the arguments would swap their names."""
    if shapes.keys() <= inspect.signature(function).parameters.keys():
        return lambda z: function(z, **shapes)
    return lambda z: function(z, *shapes.values())


@dataclass(frozen=True)
class SmoothAtZero(Custom):
    """For a tail written with |z| or z², as with `betainc`, whose slope at 0 autodiff gets wrong.

    Close to 0, the tail is its value there less the integral of the density.
    """

    def log_sf(self, z: Array) -> Array:
        is_near = jnp.abs(z) < _NEAR_ZERO
        # Masking only the result would still send NaN through the gradient.
        near, far = jnp.where(is_near, z, 0), jnp.where(is_near, 1, z)
        rule = zip(*gauss_legendre(2), strict=True)
        mass = near * sum(weight * jnp.exp(self.log_pdf(near * node)) for node, weight in rule)
        at_zero = jnp.exp(self.log_survival(jnp.zeros((), near.dtype)))
        return jnp.where(is_near, jnp.log(at_zero - mass), self.log_survival(far))


def as_distribution(dist: Any) -> Distribution:
    """Take any object with `log_pdf` and `log_sf` methods as a `Custom` distribution."""
    if isinstance(dist, Distribution):
        return dist
    if isinstance(dist, type) or not (hasattr(dist, "log_pdf") and hasattr(dist, "log_sf")):
        raise TypeError(f"dist= takes a distribution such as core.Weibull(), not {dist!r}.")
    return Custom(dist.log_pdf, dist.log_sf, name=getattr(dist, "name", type(dist).__name__))


def takes_distribution(function: Function) -> Function:
    """Applies `as_distribution` to `dist=` before `jit` sees it, since jit takes only pytrees."""

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if "dist" in options:
            options["dist"] = as_distribution(options["dist"])
        return function(*args, **options)

    return cast(Function, call)

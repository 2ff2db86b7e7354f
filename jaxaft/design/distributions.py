"""Distributions by name, and checks on those that users write."""

from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxaft import batching, core, messages
from jaxaft.core.distributions import BY_NAME, SmoothAtZero, as_distribution
from jaxaft.core.numerics import derivative
from jaxaft.design.specification import Specification

# The first shows the lower tail. A fit starts with a row at exactly 0.
_PROBES = np.array([-1e4, -2.7, -1.1, -0.3, 0, 0.4, 1.3, 2.6])
# The shapes are checked at their starts, and this far from them, where no term is likely to vanish.
_SHAPE_STEP = 0.3


def find_distribution(dist: Any) -> core.Distribution:
    """Accept a name in any case, a distribution, or any object with `log_pdf` and `log_sf`."""
    if isinstance(dist, str) and (name := dist.lower().replace("-", "")) in BY_NAME:
        return BY_NAME[name]
    has_methods = hasattr(dist, "log_pdf") and hasattr(dist, "log_sf")
    if isinstance(dist, type) or not (has_methods or isinstance(dist, core.Distribution)):
        raise ValueError(
            f"Unknown distribution {dist!r}. The choices are {messages.listing(BY_NAME)}, "
            "or an object such as jaxaft.core.Custom(log_density, log_survival)."
        )
    # Compiled code is kept by identity, and would not see a later change to a mutable object.
    distribution = as_distribution(copy(dist))
    return _checked(distribution) if isinstance(distribution, core.Custom) else distribution


def is_built_in(dist: core.Distribution) -> bool:
    return type(dist) in map(type, BY_NAME.values())


def identity(dist: core.Distribution) -> tuple[Any, ...]:
    """All that decides a distribution's likelihood."""
    if is_built_in(dist):
        return (dist.name,)

    def evaluate(z: jax.Array, scale: jax.Array, shapes: jax.Array) -> Any:
        law = dist.law(scale, tuple(shapes))
        return law.log_pdf(z), law.log_sf(z)

    traits = dist.name, dist.fixed_scale, repr(dist.parameters), dist.concave
    return *traits, batching.fingerprint(evaluate, _PROBES, 1.0, np.array(dist.starts[0], float))


def check_scale(dist: core.Distribution, spec: Specification) -> None:
    sets_another = spec.scale or spec.fixed_scale not in (None, dist.fixed_scale)
    if dist.fixed_scale is not None and sets_another:
        raise ValueError(
            f"The {dist.name.lower()} distribution fixes the scale at {dist.fixed_scale:g}, so it "
            "takes neither scale= nor strata(). Use dist='weibull'."
        )


def _checked(dist: core.Custom) -> core.Custom:
    try:
        dist = replace(dist, fingerprint=identity(dist)[-1])
        highs = [own.bounds[1] if own.bounds else np.inf for own in dist.parameters]
        first = np.array(dist.starts[0])
        moved = tuple(np.minimum(first + _SHAPE_STEP, (first + highs) / 2).tolist())
        for shapes in dict.fromkeys([*dist.starts, moved]):
            dist = _check_custom(dist, shapes)
        return dist
    except (TypeError, NotImplementedError, ValueError) as error:
        if isinstance(error, _Inconsistent):
            raise
        arguments = ", ".join(["z", *(own.name for own in dist.parameters)])
        raise ValueError(
            f"The functions of {dist.name!r} cannot be differentiated twice in ({arguments}). "
            "Write them with jax.numpy, and with jnp.where in place of `if`. The cause: "
            f"{str(error).splitlines()[0]}"
        ) from error


class _Inconsistent(ValueError):
    """The functions run, but are not those of one smooth law."""


@lru_cache(maxsize=64)
def _check_custom(dist: core.Custom, shapes: tuple[float, ...]) -> core.Custom:
    """A density that is not the survival function's would give a wrong fit without a sign."""
    with batching.own_settings():
        evaluate, values = batching.one_off(_densities, work=len(_PROBES)), np.array(shapes)
        survival, density, implied, bends = jax.device_get(evaluate(dist, _PROBES, values))
    where = "".join(f", {own.name} = {a:g}" for own, a in zip(dist.parameters, shapes, strict=True))
    wrong = ~np.isclose(density, implied, rtol=1e-5, atol=1e-12)
    wrong[0] = abs(survival[0] - 1) > 0.01
    is_rough, at_zero = ~np.isfinite(bends) & (_PROBES[0] < _PROBES), _PROBES == 0
    if (wrong | is_rough)[at_zero].any() and type(dist) is core.Custom:
        return _check_custom(SmoothAtZero(**vars(dist)), shapes)
    if wrong.any():
        raise _Inconsistent(
            f"The log density and log survival function of {dist.name!r} do not describe one "
            f"distribution on the whole line, as at z = {_PROBES[wrong][0]:g}{where}. "
            "Both are of the error W in log T = x'beta + sigma W, with every constant included."
        )
    if is_rough.any():
        raise _Inconsistent(
            f"The functions of {dist.name!r} have no finite second derivative at z = "
            f"{_PROBES[is_rough][0]:g}{where}, which the fit needs. Write them in a form that is "
            "smooth there, as with z**2 for abs(z)**2."
        )
    return dist


def _densities(dist: core.Custom, z: jax.Array, shapes: jax.Array) -> tuple[jax.Array, ...]:
    """The tail, the density, the density that the tail implies, and the sum of their curvatures."""

    def both(shift: jax.Array) -> jax.Array:
        law = dist.law(None, tuple(shapes + shift))
        return law.log_sf(z + shift) + law.log_pdf(z + shift)

    law = dist.law(None, tuple(shapes))
    survival, bends = jnp.exp(law.log_sf(z)), derivative(derivative(both))(jnp.zeros(()))
    return survival, jnp.exp(law.log_pdf(z)), -survival * derivative(law.log_sf)(z), bends

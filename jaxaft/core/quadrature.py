"""Fixed-node integration, which autodiff can pass through."""

from collections.abc import Callable
from functools import cache

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from numpy.polynomial.legendre import leggauss

from jaxaft.core.numerics import derivative

_PANELS, _PANEL_NODES = 32, 8
TILTED_NODES = 2 * _PANELS * _PANEL_NODES
_FARTHEST = 1e7
_NEGLIGIBLE = -80.0


@cache
def gauss_legendre(count: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Nodes and weights on [0, 1], as Python floats so that they take the caller's precision."""
    nodes, weights = leggauss(count)
    return tuple(((1 + nodes) / 2).tolist()), tuple((weights / 2).tolist())


def log_tilted_integral(
    log_pdf: Callable[[Array], Array],
    tilt: Array,
    lower: ArrayLike,
    upper: ArrayLike,
    factor: Callable[[Array], Array],
    bulk: ArrayLike,
) -> Array:
    """log ∫ exp(tilt·w)·factor(w)·f(w) dw, elementwise.

    The panels widen geometrically on each side of the point nearest to the `bulk`, so that one rule
    serves a sharp tail and a slow one.
    """
    centre = jnp.clip(bulk + jnp.zeros_like(tilt * log_pdf(jnp.zeros_like(tilt))), lower, upper)
    unit = lax.stop_gradient(1 / (1 + tilt + jnp.abs(derivative(log_pdf)(centre))))
    nodes, weights = (jnp.asarray(part, centre.dtype) for part in gauss_legendre(_PANEL_NODES))
    leading = (-1, *(1,) * centre.ndim)
    nodes = ((jnp.arange(_PANELS)[:, None] + nodes) / _PANELS).reshape(leading)
    weights = jnp.tile(weights / _PANELS, _PANELS).reshape(leading)

    points, widths = [], []
    for direction, length in ((-1, centre - lower), (1, upper - centre)):
        span = jnp.log1p(jnp.minimum(length, _FARTHEST * unit) / unit)
        distance = unit * jnp.exp(span * nodes)
        points.append(centre + direction * (distance - unit))
        widths.append(span * weights * distance)
    w = jnp.concatenate(points)
    height = lax.stop_gradient(tilt * w + log_pdf(w))
    peak = jnp.nanmax(height, axis=0)
    # Masking only the result would still send 0 * inf through the gradient.
    counts = height - peak > _NEGLIGIBLE
    w = jnp.where(counts, w, centre)
    terms = jnp.concatenate(widths) * factor(w) * jnp.exp(tilt * w + log_pdf(w) - peak)
    return peak + jnp.log(jnp.where(counts, terms, 0).sum(axis=0))

"""Refuses a sampled model whose E(w | x) is infinite, since no such sample could be drawn."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxaft import batching, core
from jaxaft.core.likelihood import Predictors
from jaxaft.core.likelihood.sampling import OVERFLOW, PANEL_NODES
from jaxaft.design import Design, Specification
from jaxaft.errors import FitError
from jaxaft.estimators.influence import by_row
from jaxaft.estimators.model import Model

_SMALLEST_TILT = 0.01
_OUTERMOST_SHARE = 1e-3


def check_moment(dist: core.Distribution, spec: Specification) -> None:
    """Where σ is estimated, it is enough that some σ gives a moment: the fit stays within those."""
    if not spec.order:
        return
    moment = "mean" if spec.order == 1 else f"moment of order {spec.order:g}"
    need = f"This sampling needs a finite {moment}, and the {dist.name} distribution has none"
    if spec.fixed_scale and not _has_moment(dist, spec.fixed_scale, spec.order):
        raise FitError(f"{need} at scale={spec.fixed_scale:g}. Leave out scale=, to estimate it.")
    if isinstance(dist, core.Custom) and not _has_moment(dist, _SMALLEST_TILT, 1.0):
        raise FitError(f"{need} at any scale. Use one with a lighter tail, such as the Weibull.")


def _has_moment(dist: core.Distribution, scale: float, order: float) -> bool:
    with batching.own_settings():
        log_moment = batching.one_off(_log_moments, work=1)(dist, scale, order)
        return bool(np.isfinite(log_moment).any())


def _log_moments(dist: core.Distribution, scale: Array, order: Array) -> Array:
    """At each start of the shapes."""
    starts = jnp.array(dist.starts, float)
    return jax.vmap(lambda shapes: dist.law(scale, tuple(shapes)).log_mgf(order * scale))(starts)


def check_tails(model: Model, design: Design) -> None:
    """A weight function's integral must have died away before it overflows or its table ends."""
    if design.spec.sampling != "function":
        return
    if (open_ended := ~(by_row(_outermost_share, model, design.data) < _OUTERMOST_SHARE)).any():
        raise FitError(
            f"E(w | x) is infinite, or nearly so, in {design.frame.where(open_ended)}: the "
            f"sampling weight grows faster than the fitted {model.dist.name} density falls. Check "
            "that the function is the sampling's own. If it is, use a distribution with lighter "
            "tails."
        )


def _outermost_share(dist: core.Distribution, y: core.Response, at: Predictors) -> Array:
    table: Any = y.sampling
    z, inverse_scale = at.standardise(y.log_time), jnp.exp(-at.log_scale)
    shares = jax.nn.softmax(table.log_terms(at.law(dist), z, inverse_scale), axis=0)
    overflowed = jnp.where(table.log_masses.T > OVERFLOW - 50, shares, 0).sum(axis=0)
    return shares[:PANEL_NODES].sum(axis=0) + shares[-PANEL_NODES:].sum(axis=0) + overflowed

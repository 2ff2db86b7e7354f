"""What a fitted model says of a row's time, and how sure it is, by the delta method.

Each quantity is a function of a distribution, a row's predictors, a point (a time or a
probability) and the time that the row is known to have survived, if any.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxaft.core.distributions import Distribution
from jaxaft.core.likelihood import Predictors
from jaxaft.core.quadrature import TILTED_NODES

_Function = Callable[[Distribution, Predictors, Array, Any], Array]
# Stands in for log 0, so that a hazard at time 0 is its limit.
_LOG_ZERO = -1e6


class Quantity(NamedTuple):
    name: str
    link: _Function
    """The quantity on a scale where its estimate is nearly normal."""
    inverse: Callable[[Array], Array] = jnp.exp
    direct: _Function | None = None
    """A faster way to the quantity itself."""
    nodes: int = 1
    """How many values it computes per cell."""
    bounds: Callable[[Array, Any], tuple[Any, Any]] = lambda point, given: (None, None)
    """What the quantity cannot pass, and so neither may its limits."""

    def estimate(self, dist: Distribution, at: Predictors, point: Array, given: Any) -> Array:
        if self.direct is not None:
            return self.direct(dist, at, point, given)
        return self.inverse(self.link(dist, at, point, given))

    def limits(
        self, dist: Distribution, at: Predictors, point: Array, given: Any, covariance: Array
    ) -> tuple[Array, Array]:
        """One standard deviation each way, under the predictors' (rows, k, k) covariance."""
        leaves, structure = jax.tree.flatten(at)

        def along(direction: Array) -> tuple[Array, Array]:
            tangent = [jnp.full_like(leaf, direction[i]) for i, leaf in enumerate(leaves)]
            moved = jax.tree.unflatten(structure, tangent)
            return jax.jvp(lambda at: self.link(dist, at, point, given), (at,), (moved,))

        linked, slopes = jax.vmap(along, out_axes=(None, 0))(jnp.eye(len(leaves)))
        pairs = [(a, b) for a in range(len(leaves)) for b in range(len(leaves))]
        variance = sum(slopes[a] * covariance[:, a, b, None] * slopes[b] for a, b in pairs)
        margin = jnp.where(linked == -jnp.inf, 0, jnp.sqrt(jnp.maximum(variance, 0)))
        ends = self.inverse(linked - margin), self.inverse(linked + margin)
        in_order = jnp.stack([jnp.minimum(*ends), jnp.maximum(*ends)])
        lower, upper = jnp.clip(in_order, *self.bounds(point, given))
        infinite = linked == jnp.inf
        return jnp.where(infinite, jnp.nan, lower), jnp.where(infinite, jnp.inf, upper)


def _log(time: Array) -> Array:
    return jnp.maximum(jnp.log(time), _LOG_ZERO)


def _log_sf(dist: Distribution, at: Predictors, time: Array) -> Array:
    return at.law(dist).log_sf(at.standardise(_log(time)))


def _cumulative_hazard(dist: Distribution, at: Predictors, time: Array, given: Any) -> Array:
    if given is None:
        return 0 - _log_sf(dist, at, time)
    return jnp.where(time <= given, 0, _log_sf(dist, at, given) - _log_sf(dist, at, time))


def _survival(dist: Distribution, at: Predictors, time: Array, given: Any) -> Array:
    if given is None:
        typical = at._replace(location=at.location[0])
        by_row = at.standardise(typical.location)
        return at.law(dist).sf_table(typical.standardise(_log(time)), by_row)
    return jnp.exp(-_cumulative_hazard(dist, at, time, given))


def _log_cumulative_hazard(dist: Distribution, at: Predictors, time: Array, given: Any) -> Array:
    def log_tails(time: Array) -> tuple[Array, Array]:
        return at.law(dist).log_tails(at.standardise(_log(time)))

    log_cdf, log_sf = log_tails(time)
    if given is not None:
        return jnp.where(time <= given, -jnp.inf, jnp.log(log_tails(given)[1] - log_sf))
    # A small cumulative hazard is the CDF, whose logarithm does not underflow.
    return jnp.where(time == 0, -jnp.inf, jnp.where(log_cdf < -30, log_cdf, jnp.log(-log_sf)))


def _log_hazard(dist: Distribution, at: Predictors, time: Array, given: Any) -> Array:
    return at.law(dist).log_hazard(at.standardise(_log(time))) - _log(time) - at.log_scale


def _log_quantile(dist: Distribution, at: Predictors, probability: Array, given: Any) -> Array:
    log_sf = jnp.log1p(-probability) + (0 if given is None else _log_sf(dist, at, given))
    return at.location + jnp.exp(at.log_scale) * at.law(dist).inverse_log_sf(log_sf)


def _log_mean(dist: Distribution, at: Predictors, point: Array, given: Any) -> Array:
    return at.location + at.law(dist).log_mgf(jnp.exp(at.log_scale))


def _log_restricted_mean(dist: Distribution, at: Predictors, horizon: Array, given: Any) -> Array:
    law, z = at.law(dist), at.standardise(_log(horizon))
    before = at.location + law.log_partial_mgf(jnp.exp(at.log_scale), -jnp.inf, z)
    return jnp.logaddexp(before, _log(horizon) + law.log_tails(z)[1])


def _log_remaining_life(dist: Distribution, at: Predictors, point: Array, given: Any) -> Array:
    law, scale, z = at.law(dist), jnp.exp(at.log_scale), at.standardise(_log(given))
    beyond = law.log_excess(scale, z)
    return jnp.where(law.log_mgf(scale) == jnp.inf, jnp.inf, at.location + beyond - law.log_sf(z))


LOCATION = Quantity("location", lambda dist, at, point, given: at.location, lambda linked: linked)
SURVIVAL = Quantity("survival", _log_cumulative_hazard, lambda u: jnp.exp(-jnp.exp(u)), _survival)
CUMULATIVE_HAZARD = Quantity("cumulative_hazard", _log_cumulative_hazard, direct=_cumulative_hazard)
HAZARD = Quantity("hazard", _log_hazard)
QUANTILE = Quantity("quantile", _log_quantile, nodes=4, bounds=lambda _, given: (given, None))
LOG_QUANTILE = Quantity("log_quantile", _log_quantile, lambda linked: linked, nodes=4)
MEAN = Quantity("mean", _log_mean, nodes=16)
# Each row brings its own probability, in the place of a time survived.
DRAW = Quantity("time", lambda dist, at, _, p: _log_quantile(dist, at, p, None), nodes=4)
RESTRICTED_MEAN = Quantity(
    "restricted_mean", _log_restricted_mean, nodes=TILTED_NODES, bounds=lambda t, _: (None, t)
)
REMAINING_LIFE = Quantity("remaining_life", _log_remaining_life, nodes=TILTED_NODES)

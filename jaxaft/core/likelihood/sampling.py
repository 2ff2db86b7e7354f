"""Schemes that draw a unit with a chance that depends on its time.

A row's likelihood is the population's, times its weight w, over E(w | x).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.nn import logsumexp
from jaxtyping import Array, ArrayLike, Float

from jaxaft.core import programs
from jaxaft.core.distributions.law import Law
from jaxaft.core.numerics import safe_exponent
from jaxaft.core.quadrature import gauss_legendre
from jaxaft.core.shapes import check_shape

PANEL_NODES = 8
PANEL_ENDS = 0.2, 0.5, 1, 2, 3, 4.5, 6.5, 9, 13, 20, 35, 70, 150, 400
"""Where a table's panels end, in standard deviations of log T from a row's own time."""
OVERFLOW = 700.0
"""Stands in a table for the log of a weight that is too large to hold."""


class Sampling(ABC):
    """Its methods take a row's log time, its z and its 1/σ, which together give its location."""

    takes_censoring: ClassVar[bool] = False
    sees_events: ClassVar[bool] = True
    order: Any = None
    """k, if E(w | x) is the moment E(Tᵏ | x)."""

    @property
    def is_linear_in_z(self) -> bool:
        """Whether, for one σ, it adds a term that is linear in z. A power of T does."""
        return self.order is not None

    @property
    def nodes(self) -> int:
        """How many values E(w | x) computes per row."""
        return 1

    def log_weight(self, log_time: Array) -> Any:
        return 0

    def log_chance(self, law: Law, log_time: Array, z: Array, inverse_scale: Array) -> Array:
        """log E(w | x)."""
        return self.order * (log_time - z / inverse_scale) + law.log_mgf(self.order / inverse_scale)

    def log_factor(self, law: Law, log_time: Array, z: Array, inverse_scale: Array) -> Array:
        """What sampling adds to a row's log-likelihood."""
        return self.log_weight(log_time) - self.log_chance(law, log_time, z, inverse_scale)

    @abstractmethod
    def log_sf(self, law: Law, z: Array, inverse_scale: Array) -> Array:
        """The log probability that a sampled time with this row's x exceeds this row's."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class SizeBiased(Sampling):
    """Units drawn in proportion to a power of their time or size, none of them censored.

    A row's likelihood is tᵏ f(t)/E(Tᵏ | x).

    Parameters
    ----------
    order : float
        k: 1 if the chance grows with a length, 2 with its area and 3 with its volume.

    Examples
    --------
    >>> import jaxaft
    >>> stays = {"days": [1.0, 2.0, 4.0, 9.0]}  # of the patients found in hospital on one day
    >>> fit = jaxaft.fit("days ~ 1", stays, dist="exponential", sampling=jaxaft.SizeBiased())
    >>> fit.predict_mean().round(6).iloc[0].item()  # of all admissions: half the sample's mean
    2.0
    """

    order: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.order, Real) and 0 <= float(self.order) < math.inf):
            raise ValueError(
                f"order= is a power of 0 or more, such as 1 for length or 2 for area, not "
                f"{self.order!r}. For any other bias, give sampling= a function w(t, x)."
            )
        object.__setattr__(self, "order", float(self.order))

    def log_weight(self, log_time: Array) -> Array:
        return self.order * log_time

    def log_sf(self, law: Law, z: Array, inverse_scale: Array) -> Array:
        tilt = self.order / inverse_scale * jnp.ones_like(z)
        return law.log_partial_mgf(tilt, z, jnp.inf) - law.log_mgf(tilt)


@jax.tree_util.register_static
@dataclass(frozen=True)
class LengthBiased(Sampling):
    """A prevalent cohort: the cases alive on one day, whose onsets came at a steady rate.

    Times are measured from onset, and may be censored during follow-up. A row's likelihood is
    f(t)/E(T | x) for an event and S(t)/E(T | x) if it is censored. An entry time is kept for the
    check of stationarity, and is not conditioned on.

    Examples
    --------
    >>> import jaxaft
    >>> cohort = {"years": [1.0, 2.0, 4.0, 7.0], "died": [1, 1, 0, 1]}
    >>> fit = jaxaft.fit(
    ...     "Surv(years, died) ~ 1", cohort, dist="exponential", sampling=jaxaft.LengthBiased()
    ... )
    >>> fit.predict_mean().round(6).iloc[0].item()  # total time over rows plus events
    2.0
    """

    takes_censoring = True
    order = 1.0

    def log_sf(self, law: Law, z: Array, inverse_scale: Array) -> Array:
        return SizeBiased().log_sf(law, z, inverse_scale)


@jax.tree_util.register_static
@dataclass(frozen=True)
class CurrentDuration(Sampling):
    """How long each spell in progress has lasted so far, with no follow-up.

    A row's likelihood is S(t)/E(T | x), where T is the length of a whole spell.

    Examples
    --------
    >>> import jaxaft
    >>> survey = {"months": [1.0, 2.0, 4.0, 9.0]}
    >>> fit = jaxaft.fit("months ~ 1", survey, scale=1, sampling=jaxaft.CurrentDuration())
    >>> fit.predict_mean().round(6).iloc[0].item()  # an exponential spell has no memory
    4.0
    """

    # A current duration is a prevalent case that is censored at once.
    sees_events = False
    order = 1.0

    def log_sf(self, law: Law, z: Array, inverse_scale: Array) -> Array:
        scale = jnp.ones_like(z) / inverse_scale
        return law.log_excess(scale, z) - law.log_mgf(scale)


PowerSampling = SizeBiased | LengthBiased | CurrentDuration


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class WeightTable(Sampling):
    """Any w(t, x), as its values on Gauss–Legendre panels of log t around each row's own time.

    The nodes stay put as the parameters move, so the likelihood is smooth even where w is not.
    """

    edges: Float[Array, "n panels+1"]
    """Of the panels, as log(t/the row's time). One of them is 0."""
    log_masses: Float[Array, "n panels*8"]
    """The log of w times the rule's weight, at each node."""
    at_time: Float[Array, " n"]
    """log w at the row's time."""

    @property
    def nodes(self) -> int:
        return self.log_masses.shape[1]

    def log_weight(self, log_time: Array) -> Array:
        return self.at_time

    def log_chance(self, law: Law, log_time: Array, z: Array, inverse_scale: Array) -> Array:
        return logsumexp(self.log_terms(law, z, inverse_scale), axis=0)

    def log_sf(self, law: Law, z: Array, inverse_scale: Array) -> Array:
        terms = self.log_terms(law, z, inverse_scale)
        return logsumexp(terms, axis=0, where=self.gaps > 0) - logsumexp(terms, axis=0)

    @property
    def gaps(self) -> Float[Array, "panels*8 n"]:
        """The nodes, as log(t/the row's time)."""
        edges = self.edges.T[:, None]
        nodes = jnp.asarray(gauss_legendre(PANEL_NODES)[0], edges.dtype)[:, None]
        return (edges[:-1] + (edges[1:] - edges[:-1]) * nodes).reshape(-1, len(self.edges))

    def log_terms(self, law: Law, z: Array, inverse_scale: Array) -> Float[Array, "panels*8 n"]:
        """Each node's part of E(w | x)."""
        nodes = z + inverse_scale * self.gaps
        # A node whose density overflows would send 0 * inf through the derivatives.
        counts = lax.stop_gradient(law.log_pdf(nodes)) > -1e4
        log_pdf = jnp.where(counts, law.log_pdf(jnp.where(counts, nodes, 0)), -jnp.inf)
        return self.log_masses.T + log_pdf + jnp.log(inverse_scale)


@programs.jit("function")
def weighted(
    function: Callable[[Array, Any], Array],
    time: ArrayLike,
    x: Any = None,
    *,
    spread: ArrayLike = 1.0,
    breaks: ArrayLike = (),  # type: ignore[assignment]
) -> WeightTable:
    """The `sampling=` of exact times that were drawn with any weight w(t, x).

    Parameters
    ----------
    function : function
        Of one time and one row of `x`, written in JAX.
    time : (n,) array
    x : pytree of arrays with the rows on the first axis, optional
    spread : float
        The standard deviation of log T given x, to within a factor of 3.
    breaks : (k,) or (n, k) array
        The times at which w jumps or bends.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> time = jnp.array([2.0, 3.0, 7.0])
    >>> over_1 = core.weighted(lambda t, x: t > 1, time, breaks=jnp.ones(1))
    >>> y = core.right_censored(time, True)
    >>> fit = core.fit(jnp.ones((3, 1)), y, dist=core.Exponential(), sampling=over_1)
    >>> round(float(jnp.exp(fit.params.coef[0])), 3)  # the mean excess
    3.0
    """
    time = jnp.asarray(time) * 1.0
    check_shape("time", time, time.shape[:1])
    # The nodes stay put as the times move, and only their distances from those times change.
    steady, ends = lax.stop_gradient((time, jnp.asarray(PANEL_ENDS, time.dtype) * spread))
    ends = jnp.minimum(ends, safe_exponent(time) / 2 * (ends / ends[-1]) ** 0.5)

    def tabulate(time: Array, steady: Array, row: Any, breaks: Array) -> WeightTable:
        edges = jnp.concatenate([-ends, jnp.zeros(1, time.dtype), ends, jnp.log(breaks / steady)])
        edges = jnp.sort(edges)
        nodes, weights = (jnp.asarray(part, time.dtype) for part in gauss_legendre(PANEL_NODES))
        widths = jnp.diff(edges)[:, None]
        points = jnp.append(steady * jnp.exp(edges[:-1, None] + widths * nodes), time)
        masses = jax.vmap(function, (0, None))(points, row) * jnp.append(widths * weights, 1)
        logs = jnp.where(masses != 0, jnp.log(jnp.where(masses != 0, masses, 1)), -jnp.inf)
        return WeightTable(edges - jnp.log(time / steady), logs[:-1], logs[-1])

    breaks = jnp.asarray(breaks, time.dtype)
    breaks = jnp.broadcast_to(breaks, (len(time), breaks.shape[-1]))
    return jax.vmap(tabulate)(time, steady, x, breaks)

"""What was observed of each row's time."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxaft.core.likelihood.sampling import Sampling
from jaxaft.core.shapes import check_alike, check_shape

_CENSORING = frozenset({"log_time", "event", "width"})


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Response:
    """Observed times, as a pytree. Build it with `right_censored` or `interval_censored`.

    `len(y)` counts its rows, and `y[rows]` takes some of them.
    """

    log_time: Float[Array, " n"]
    """The time or its lower bound; on a left-censored row, its upper bound."""
    event: Bool[Array, " n"]
    """Whether the time is exact."""
    width: Float[Array, " n"] | None = None
    """log(upper/lower): inf if right-censored, −inf if left-censored. None means inf or 0."""
    delay: Float[Array, " n"] | None = None
    """log(time/entry): inf for a row that was followed from 0. None means that all were."""
    sampling: Sampling | None = None
    reference: Bool[Array, " n"] | None = None
    """The rows that only show the population's covariates. Their times mean nothing."""

    # JAX clips an index that is out of range, so iteration by index would never end.
    __iter__ = None

    def __len__(self) -> int:
        return len(self.log_time)

    def __getitem__(self, rows: Any) -> Self:
        return jax.tree.map(lambda leaf: leaf[rows], self)

    def response(self) -> Self:
        return self

    @property
    def parts(self) -> frozenset[str]:
        """The fields that are in use. A new one keeps nothing concave until it is listed below."""
        return frozenset(name for name, value in vars(self).items() if value is not None)

    @property
    def is_concave(self) -> bool:
        """Whether a log-concave law gives these rows a likelihood that is concave in (β/σ, 1/σ)."""
        return self.parts <= _CENSORING

    @property
    def is_concave_in_beta(self) -> bool:
        """The same, for any one σ."""
        is_linear = self.sampling is None or self.sampling.is_linear_in_z
        return is_linear and self.parts <= _CENSORING | {"sampling"}

    @property
    def has_event(self) -> Bool[Array, " n"]:
        """Whether the event is known to have happened."""
        return self.event if self.width is None else self.width != jnp.inf

    def is_informative(self, weights: Array) -> Bool[Array, ""]:
        """Whether the rows tell against both very long fitted times and very short ones."""
        counts = self.in_sample(weights) > 0
        # Under sampling, a censored time is unlikely if the mean is far above it.
        above = ((self.has_event | (self.sampling is not None)) & counts).any()
        return above if self.width is None else above & ((self.width >= 0) & counts).any()

    def in_sample(self, values: Array) -> Array:
        """The values, with 0 for a reference row."""
        return values if self.reference is None else jnp.where(self.reference, 0, values)

    def sampled(self, sampling: Sampling | None, reference: ArrayLike | None = None) -> Self:
        """The same times under a sampling scheme. A row that it cannot take becomes NaN."""
        if sampling is None:
            if reference is not None:
                raise ValueError(
                    "reference= needs sampling=, since only that tilts the covariates."
                )
            return self
        if not isinstance(sampling, Sampling):
            raise TypeError(
                f"sampling= is SizeBiased(), LengthBiased() or CurrentDuration(), not {sampling}."
            )
        width = self.width if sampling.takes_censoring else None
        # A left-censored time lies after an entry time, which would have to be known.
        valid = (sampling.takes_censoring | self.event) & (True if width is None else width >= 0)
        log_time = jnp.where(valid, self.log_time, jnp.nan)
        event = self.event & sampling.sees_events
        if reference is not None:
            check_shape("reference", reference, self.log_time.shape)
            reference = jnp.asarray(reference, bool)
            event &= ~reference
            width = None if width is None else jnp.where(reference, jnp.inf, width)
            stand_in = log_time[(jnp.isfinite(log_time) & ~reference).argmax()]
            log_time = jnp.where(reference & ~jnp.isfinite(log_time), stand_in, log_time)
        return type(self)(log_time, event, width, None, sampling, reference)


def right_censored(
    time: ArrayLike, event: ArrayLike, *, entry: ArrayLike | None = None
) -> Response:
    """Times that end in the event, or that the event is only known to come after.

    Parameters
    ----------
    time : (n,) array
        Positive and finite.
    event : (n,) array
        True or 1 for an event, False or 0 for a censored time. Any other flag makes the row's
        time NaN, so that a fit reports `Status.INVALID_DATA` instead of guessing.
    entry : (n,) array, optional
        When each row came under observation, from 0 up to but not including its time.

    Examples
    --------
    >>> from jaxaft import core
    >>> core.right_censored([2.0, 3.0], [1, 0]).event.tolist()
    [True, False]
    """
    check_alike(time=time, event=event, entry=entry)
    time, event = jnp.broadcast_arrays(jnp.asarray(time), jnp.asarray(event))
    valid, delay = (event == 0) | (event == 1), None
    if entry is not None:
        entry = jnp.asarray(entry)
        valid, delay = valid & (entry >= 0) & (entry < time), _log_ratio(time, entry)
    return Response(jnp.where(valid, jnp.log(time), jnp.nan), event == 1, None, delay)


def interval_censored(
    lower: ArrayLike, upper: ArrayLike, *, entry: ArrayLike | None = None
) -> Response:
    """Times known to lie in (lower, upper].

    Parameters
    ----------
    lower, upper : (n,) arrays
        A lower bound of 0 is left censoring, an infinite upper bound is right censoring, and equal
        ends are an exact time. A row with neither bound, or with the two reversed, is invalid.
    entry : (n,) array, optional
        When each row came under observation, which is before its upper bound.

    Examples
    --------
    >>> from jaxaft import core
    >>> core.interval_censored([0.0, 2.0, 3.0], [1.0, 2.0, float("inf")]).event.tolist()
    [False, True, False]
    """
    check_alike(lower=lower, upper=upper, entry=entry)
    lower, upper = jnp.broadcast_arrays(jnp.asarray(lower), jnp.asarray(upper))
    valid, delay = (lower >= 0) & (lower <= upper), None
    if entry is not None:
        entry = jnp.asarray(entry)
        valid, lower = valid & (entry >= 0) & (entry < upper), jnp.maximum(lower, entry)
        delay = _log_ratio(lower, entry)
    left, right = lower == 0, upper == jnp.inf
    width = _log_ratio(jnp.where(right, lower, upper), lower)
    width = jnp.where(left, -jnp.inf, jnp.where(right, jnp.inf, width))
    log_time = jnp.where(valid, jnp.log(jnp.where(left, upper, lower)), jnp.nan)
    return Response(log_time, lower == upper, width, delay)


def _log_ratio(later: Array, earlier: Array) -> Array:
    # A difference of logarithms would lose the digits of a narrow gap.
    from_zero = earlier == 0
    earlier = jnp.where(from_zero, 1, earlier)
    return jnp.where(from_zero, jnp.inf, jnp.log1p(jnp.maximum(later - earlier, 0) / earlier))

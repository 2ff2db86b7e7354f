"""What was observed of each row's time."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxaft.core.sampling import Sampling


class Response(NamedTuple):
    """Observed times, as a pytree. Build it with `right_censored` or `interval_censored`."""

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

    @property
    def bounded_above(self) -> Bool[Array, " n"]:
        """Whether the event is known to have happened."""
        return self.event if self.width is None else self.width != jnp.inf

    def is_informative(self, weights: Array) -> Bool[Array, ""]:
        """Whether the rows tell against both very long fitted times and very short ones."""
        counts = self.in_sample(weights) > 0
        # Under sampling, a censored time is unlikely if the mean is far above it.
        is_capped = ((self.bounded_above | (self.sampling is not None)) & counts).any()
        return is_capped if self.width is None else is_capped & ((self.width >= 0) & counts).any()

    def in_sample(self, values: Array) -> Array:
        """The values, with 0 for a reference row."""
        return values if self.reference is None else jnp.where(self.reference, 0, values)

    def sampled(self, sampling: Sampling | None, reference: ArrayLike | None = None) -> "Response":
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
            reference = jnp.asarray(reference, bool)
            event &= ~reference
            width = None if width is None else jnp.where(reference, jnp.inf, width)
            stand_in = log_time[(jnp.isfinite(log_time) & ~reference).argmax()]
            log_time = jnp.where(reference & ~jnp.isfinite(log_time), stand_in, log_time)
        return Response(log_time, event, width, None, sampling, reference)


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

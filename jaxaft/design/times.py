"""What is known of each row's time."""

from typing import Any, NamedTuple

import numpy as np

from jaxaft import core
from jaxaft.arrays import Flags, Floats
from jaxaft.core.likelihood import Sampling


class Times(NamedTuple):
    """Each time is `lower` if it is `exact`, and otherwise lies in (lower, upper]."""

    lower: Floats
    exact: Flags
    upper: Floats | None = None
    """None if all censoring is on the right."""
    entry: Floats | None = None
    sampling: Sampling | None = None
    reference: Flags | None = None
    """The rows that only show the population's covariates."""

    @property
    def upper_bounds(self) -> Floats:
        return np.where(self.exact, self.lower, np.inf) if self.upper is None else self.upper

    @property
    def has_event(self) -> Flags:
        """Whether the event is known to have happened."""
        return self.exact if self.upper is None else self.upper < np.inf

    @property
    def has_density(self) -> Flags:
        """Whether the row's term is the density of W."""
        return self.exact & (self.sampling is None or self.sampling.sees_events)

    @property
    def bounds_location_above(self) -> Flags:
        """Whether a row tells against a very long fitted time. Under sampling, every row does."""
        return self.has_event | (self.sampling is not None)

    @property
    def nodes(self) -> int:
        """How many values the sampling weight takes per row."""
        return self.sampling.nodes if self.sampling else 1

    @property
    def finite_bound(self) -> Floats:
        """The lower bound; on a left-censored row, the upper."""
        if self.upper is None:
            return self.lower
        return np.where(self.lower > 0, self.lower, self.upper)

    def is_informative(self, weights: Floats) -> Any:
        """`Response.is_informative`, for the weights of one replicate or of several."""
        counts = weights[..., : len(self.lower)] > 0
        above = counts[..., self.bounds_location_above].any(axis=-1)
        return above if self.upper is None else above & counts[..., self.lower > 0].any(axis=-1)

    def response(self) -> core.Response:
        """Call it under jit: outside, JAX would compile each operation for each length."""
        if self.upper is None:
            y = core.right_censored(self.lower, self.exact, entry=self.entry)
        else:
            y = core.interval_censored(self.lower, self.upper, entry=self.entry)
        return y.sampled(self.sampling, self.reference)

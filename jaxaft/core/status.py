"""How a fit ended."""

from enum import IntEnum


class Status(IntEnum):
    """A code, so that it batches under vmap and one failed fit cannot abort the others."""

    CONVERGED = 0
    """The maximum was found."""
    SHAPE_AT_LIMIT = 1
    """The maximum was found, with the shape at an end of its range."""
    DIVERGING = 2
    """The log-likelihood is its finite supremum, but some coefficients run off to infinity."""
    SCALE_DIVERGING = 3
    """The log-likelihood is its finite supremum, but σ goes to 0 or ∞ or is not determined."""
    UNBOUNDED = 4
    """The events are fitted exactly, so σ goes to 0 and the likelihood to infinity."""
    NO_EVENTS = 5
    """No row of positive weight has an event, or every one is left-censored."""
    NOT_CONVERGED = 6
    """The iterations ran out."""
    INVALID_DATA = 7
    """A weight is negative, or a row that counts is not finite or does not suit the sampling."""

"""How a fit ended."""

from enum import IntEnum


class Status(IntEnum):
    """A code, so that it batches under vmap and one failed fit cannot abort the others."""

    CONVERGED = 0
    """The maximum was found."""
    DIVERGING = 1
    """The log-likelihood is its finite supremum, but some coefficients run off to infinity."""
    UNBOUNDED = 2
    """The events are fitted exactly, so σ goes to 0 and the likelihood to infinity."""
    NO_EVENTS = 3
    """No row of positive weight has an event."""
    NOT_CONVERGED = 4
    """The iterations ran out."""
    INVALID_DATA = 5
    """A weight is negative, or a row that counts holds a value that is not finite."""

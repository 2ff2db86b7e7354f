"""The errors and warnings that several packages raise."""

from typing import NoReturn


class DataWarning(UserWarning):
    """Rows were dropped, or the data were read in a way that the caller should know of."""


class NotPositiveError(ValueError):
    """A time is 0 or negative."""


class FitError(ValueError):
    """The model has no finite estimate on these data, or none was found.

    Attributes
    ----------
    supremum : float or None
        The log-likelihood at the boundary, if that is finite. `select` ranks the model by it.
    """

    def __init__(self, message: str, supremum: float | None = None) -> None:
        super().__init__(message)
        self.supremum = supremum


class BudgetError(ValueError):
    """A search was stopped, since it needed more fits than its budget. It has no result."""


class FitWarning(UserWarning):
    """Part of a result could not be estimated. The rest stands."""


def without_rows() -> NoReturn:
    raise ValueError(
        "This needs the rows that were fitted, but the file was saved with rows=False. "
        "Fit the model again from the data."
    )

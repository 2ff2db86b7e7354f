"""What every way of estimating a model provides."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from jaxaft.design import Design
from jaxaft.estimators.model import Model
from jaxaft.resampling import Refit


class Fitted(NamedTuple):
    model: Model
    statistics: Any
    """The estimator's own: a log-likelihood, or the `Spread` of the residuals."""
    problems: list[str]
    """What the caller is warned of."""
    notes: list[str]


class Estimator(ABC):
    """A method and its settings, as a value that any design can be given to."""

    @abstractmethod
    def fit(self, design: Design) -> Fitted:
        """Raises `FitError` if there is no estimate."""

    @abstractmethod
    def refit(self, design: Design, model: Model) -> Refit:
        """How to estimate all of a fitted model's values again, under other weights."""

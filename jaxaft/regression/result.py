"""The result of `fit`."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxaft import core
from jaxaft.design import messages
from jaxaft.regression.summary import Summary, wald_table

LOG_SCALE = "log(scale)"


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model log T = x'β + σW. Printing it shows its summary.

    Attributes
    ----------
    formula : str
    dist : Distribution
    n, events : int
        The rows used, and how many of them are events.
    scale : float
        σ. The Weibull shape is 1/σ.
    loglik : float
        On the time scale, as in R's survreg.
    aliased : tuple of str
        Columns that earlier ones determine. Their coefficients are NaN.
    diverging : tuple of str
        Columns with no finite estimate. Their coefficients are ±inf, or NaN if the data do not
        give the sign, and `loglik` is the supremum.
    selected : bool
        Whether the terms were chosen on the same data, which the intervals ignore.
    notes : tuple of str
        Every warning that the fit gave, and how the data were read.
    """

    formula: str
    dist: core.Distribution
    n: int
    events: int
    scale: float
    loglik: float
    aliased: tuple[str, ...]
    diverging: tuple[str, ...]
    selected: bool
    notes: tuple[str, ...]
    _coef: pd.Series
    _vcov: pd.DataFrame

    @property
    def coef(self) -> pd.Series:
        """β, with "Intercept" first."""
        return self._coef.copy()

    @property
    def se(self) -> pd.Series:
        """The standard errors of β."""
        return pd.Series(
            np.sqrt(np.diag(self._vcov))[: len(self._coef)], self._coef.index, name="se"
        )

    @property
    def vcov(self) -> pd.DataFrame:
        """The inverse observed information over β and, unless it is fixed, log σ."""
        return self._vcov.copy()

    @property
    def df(self) -> int:
        """The number of parameters: σ counts if it is estimated, and aliased columns do not."""
        return len(self._vcov) - len(self.aliased)

    @property
    def aic(self) -> float:
        return -2 * self.loglik + 2 * self.df

    @property
    def bic(self) -> float:
        """With n the number of rows, not of events."""
        return -2 * self.loglik + math.log(self.n) * self.df

    def summary(self, level: float = 0.95) -> Summary:
        """Coefficients, Wald tests, and time ratios with their intervals at this level."""
        scale = f"Scale {self.scale:.4g}"
        if self.dist.fixed_scale is None:
            scale += f" (standard error of its logarithm {self._vcov.iat[-1, -1] ** 0.5:.3g})"  # type: ignore[operator]
        else:
            scale += " (fixed)"
        heading = (
            f"{self.dist.name} accelerated failure time model",
            self.formula,
            f"{messages.count(self.n, 'row')}, {messages.count(self.events, 'event')}",
        )
        footing = [
            scale,
            f"Log-likelihood {self.loglik:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}",
            "A time ratio above 1 means a longer time to the event, per unit of the column.",
            *self.notes,
        ]
        if self.selected:
            footing.append(
                "The terms were chosen on these same data. The intervals and p-values ignore the "
                "selection, so they overstate the certainty."
            )
        return Summary(heading, wald_table(self._coef, self.se, level), level, tuple(footing))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

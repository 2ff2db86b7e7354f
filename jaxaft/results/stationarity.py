"""Whether a prevalent cohort's onsets came at a steady rate, as `LengthBiased` assumes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.design import Design, Times
from jaxaft.estimators import step_line
from jaxaft.estimators.influence import independent_totals
from jaxaft.probability import two_sided_p

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LEVEL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class StationarityTest:
    """Compares the time from onset to entry with the time from entry to the event.

    Attributes
    ----------
    statistic : float
        Standard normal under stationarity. It is negative if entry tends to come early in a
        case's course, as under rising incidence.
    p : float
        Two-sided.
    """

    statistic: float
    p: float
    _before: Times
    _after: Times
    _weights: Floats

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """The Kaplan–Meier curves of the two times, which coincide under stationarity.

        Unlike the test, they need censoring that is the same for all cases.
        """
        from jaxaft import plots

        before, after = (step_line(times, self._weights) for times in (self._before, self._after))
        return plots.stationarity(before, after, self.p, ax)

    @property
    def verdict(self) -> str:
        p = "p < 0.0001" if self.p < 1e-4 else f"p = {self.p:.4f}"
        test = f"(z = {self.statistic:.2f}, {p})"
        if self.p >= _LEVEL:
            return (
                f"The times before and after entry are consistent with one law {test}, as the "
                "stationarity behind length bias requires."
            )
        side, trend = ("shorter", "rising") if self.statistic < 0 else ("longer", "falling")
        return (
            f"Stationarity fails {test}: the times before entry are {side} than those after it, as "
            f"under {trend} incidence. A length-biased fit is then wrong. Use delayed "
            "entry: jaxaft.fit on Surv(entry, time, event), without sampling=."
        )

    def __repr__(self) -> str:
        return messages.wrap(self.verdict)


def stationarity_notes(design: Design | None, is_assumed: bool) -> list[str]:
    """For the report on a model that assumes stationarity, where the test can be made."""
    if design is None or not is_assumed or _obstacle(design):
        return []
    return [check_stationarity(design).verdict]


def check_stationarity(design: Design) -> StationarityTest:
    if obstacle := _obstacle(design):
        raise ValueError(f"The stationarity test needs {obstacle}.")
    time, event, before = design.times.lower, design.times.exact, design.times.entry
    weights = design.weights
    assert before is not None
    after = time - before
    # Subtraction must not break a tie between rounded times.
    slack = 1e-12 * time
    # A censored time that equals the time before entry is known to be the longer.
    outlasts = np.where(event, after - slack, after + slack) > before
    signs = (event & (after + slack < before)) - 1.0 * outlasts
    spread = np.linalg.norm(independent_totals(signs[:, None], design))
    statistic = float(weights @ signs / spread) if spread else 0.0
    p = two_sided_p(np.array([statistic])).item()
    exact = np.ones_like(event)
    return StationarityTest(statistic, p, Times(before, exact), Times(after, event), weights)


def _obstacle(design: Design) -> str | None:
    if design.times.entry is None:
        return "the time from onset to entry, as in Surv(entry, time, event)"
    if design.times.upper is not None:
        return "exact or right-censored times, not intervals"
    return None

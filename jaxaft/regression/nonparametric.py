"""Survival curves that assume no distribution, to check a fit against."""

import numpy as np

from jaxaft.design import Times
from jaxaft.regression.model import Floats

_MAX_ITERATIONS = 2000


def survival_curve(times: Times, weights: Floats) -> tuple[Floats, Floats]:
    """The times at which the curve steps, and its value after each.

    It is Kaplan and Meier's, or with intervals Turnbull's, stepping at their upper ends.
    """
    grid = np.unique(times.upper_bounds[times.has_event])
    # A row's event is at one of the steps from `first` to `last`. A step at infinity comes last.
    first = np.searchsorted(grid, times.lower, side="right") - times.exact
    last = np.searchsorted(grid, times.upper_bounds)

    def by_step(steps: np.ndarray, values: Floats) -> np.ndarray:
        return np.bincount(steps, values, len(grid) + 2)

    def from_each_step(values: Floats) -> Floats:
        return np.cumsum(values[::-1])[::-1][: len(grid)]

    entered = np.searchsorted(
        grid, 0 * weights if times.entry is None else times.entry, side="right"
    )
    not_yet_entered = from_each_step(by_step(entered, weights)[1:])

    def product_limit(events: Floats, leaving: Floats) -> np.ndarray:
        at_risk = from_each_step(leaving) - not_yet_entered
        return np.cumprod(
            1 - np.clip(events[: len(grid)] / np.maximum(at_risk, 1e-300), 0, 1 - 1e-12)
        )

    if times.upper is None:
        leaving = by_step(first + times.exact, weights)[1:]
        return grid, product_limit(by_step(last, weights * times.exact), leaving)

    survival = np.linspace(1, 0, len(grid) + 2)[1:-1]
    for _ in range(_MAX_ITERATIONS):
        edges = np.r_[1, survival, 0]
        share = weights / np.maximum(edges[first] - edges[last + 1], 1e-300)
        events = -np.diff(edges) * np.cumsum(by_step(first, share) - by_step(last + 1, share))[:-1]
        survival, previous = product_limit(events, events), survival
        if np.abs(survival - previous).max(initial=0) < 1e-7:
            break
    return grid, survival

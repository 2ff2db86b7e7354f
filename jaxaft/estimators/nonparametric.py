"""Survival curves that assume no distribution, to check a fit against."""

import numpy as np

from jaxaft import core
from jaxaft.arrays import Floats
from jaxaft.design import Times

_MAX_ITERATIONS = 2000


def step_line(times: Times, weights: Floats, start: float = 0.0) -> tuple[Floats, Floats]:
    """`survival_curve` from `start` to the last time, to be drawn as steps."""
    steps, survival = survival_curve(times, weights)
    survival, stop = np.r_[1, survival], max(times.lower.max(), steps.max(initial=0))
    return np.r_[start, steps, stop], np.r_[survival, survival[-1]]


def survival_curve(times: Times, weights: Floats) -> tuple[Floats, Floats]:
    """The times at which the curve steps, and its value after each.

    It is Kaplan and Meier's, or with intervals Turnbull's, stepping at their upper ends. Under
    sampling it is corrected to the population's.
    """
    if isinstance(times.sampling, core.CurrentDuration):
        return _from_current_durations(times.lower, weights)
    if times.sampling is not None and not times.exact.all():
        return _from_prevalent_cases(times, weights)
    if times.sampling is not None:
        scheme = core.SizeBiased() if times.sampling.takes_censoring else times.sampling
        log_weight = scheme.log_weight(np.log(times.lower))  # type: ignore[arg-type]
        weights = weights * np.exp(log_weight.min() - log_weight)
        times = Times(times.lower, times.exact)
    grid = np.unique(times.upper_bounds[times.has_event])
    # A row's event is at one of the steps from `first` to `last`. A step at infinity comes last.
    first = np.searchsorted(grid, times.lower, side="right") - times.exact
    last = np.searchsorted(grid, times.upper_bounds)

    def by_step(steps: np.ndarray, values: Floats) -> np.ndarray:
        return np.bincount(steps, values, len(grid) + 2)

    def from_each_step(values: Floats) -> Floats:
        return np.cumsum(values[::-1])[::-1][: len(grid)]

    entry = 0 * weights if times.entry is None else times.entry
    entered = np.searchsorted(grid, entry, side="right")
    not_yet_entered = from_each_step(by_step(entered, weights)[1:])

    def product_limit(events: Floats, leaving: Floats) -> np.ndarray:
        at_risk = from_each_step(leaving) - not_yet_entered
        hazard = events[: len(grid)] / np.maximum(at_risk, 1e-300)
        return np.cumprod(1 - np.clip(hazard, 0, 1 - 1e-12))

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


def _from_prevalent_cases(times: Times, weights: Floats) -> tuple[Floats, Floats]:
    """Vardi's maximum likelihood curve, by EM on the masses of the length-biased law."""
    grid = np.unique(np.where(times.has_event, times.upper_bounds, times.lower))
    # A right-censored row may have ended at its own time.
    is_interval = times.has_event & ~times.exact
    earliest = np.where(is_interval, np.nextafter(times.lower, np.inf), times.lower)
    first = np.searchsorted(grid, earliest)
    after_last = np.searchsorted(grid, times.upper_bounds, side="right")
    masses, survival = 1 / grid, np.zeros(len(grid))
    for _ in range(_MAX_ITERATIONS):
        tails = np.r_[np.cumsum(masses[::-1])[::-1], 0]
        survival, previous = tails[1:] / tails[0], survival
        if np.abs(survival - previous).max() < 1e-7:
            break
        share = weights / np.where(times.exact, masses[first], tails[first] - tails[after_last])
        opening, closing = (np.bincount(at, share, len(grid) + 1) for at in (first, after_last))
        masses = masses * np.cumsum(opening - closing)[:-1] / grid
        masses /= masses.sum()
    return grid, survival


def _from_current_durations(time: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Their density is proportional to the curve, so it is Grenander's falling histogram."""
    # SciPy's optimisers take a third of a second to import.
    from scipy.optimize import isotonic_regression

    grid, bins = np.unique(time, return_inverse=True)
    counts = np.cumsum(np.bincount(bins, weights))
    # The first bar sets the curve's level, and would be far too tall if it were narrow.
    wide = counts >= min(counts[-1] ** (2 / 3), counts[-1])
    grid, counts = grid[wide], np.diff(counts[wide], prepend=0)
    widths = np.diff(grid, prepend=0)
    density = isotonic_regression(counts / widths, weights=widths, increasing=False).x
    return grid, np.r_[density[1:] / density[0], 0]

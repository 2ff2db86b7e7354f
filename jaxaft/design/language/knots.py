"""Where R's splines put their knots."""

from typing import Any

import numpy as np

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.design.language import values

# A knot that falls on a boundary moves this share of the way to the next knot, as in R 4.3.
_SHOVE = 1 / 8
# Harrell's rules: a value with this share of the rows is heavily tied; and with fewer rows than
# _FEW_ROWS, the outer knots are the _OUTER_RANK-th smallest and largest values.
_TIED_SHARE, _FEW_ROWS, _OUTER_RANK = 0.05, 100, 5
_TOO_TIED = "Its column has too few different values for that many knots. Give the knots, or fewer."


def boundary(x: Floats, both: Any, lower: Any = None, upper: Any = None) -> list[float]:
    own = [x.min() if lower is None else lower, x.max() if upper is None else upper]
    ends = values.floats(own) if both is None else np.sort(values.floats(values.vector(both)))
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise ValueError("It needs two different boundary knots, and a column that varies.")
    return ends.tolist()


def interior(x: Floats, ends: list[float], count: int, given: list[float] | None) -> list[float]:
    """Those given; or `count` evenly spaced quantiles of the values within the boundary."""
    lower, upper = ends
    if given is not None:
        if outside := [knot for knot in given if not lower < knot < upper]:
            raise ValueError(
                f"Its knots must lie inside the boundary, {lower:g} to {upper:g}, unlike "
                f"{messages.listing(outside)}."
            )
        return given
    if count == 0:
        return []
    knots = np.quantile(x[(lower <= x) & (x <= upper)], np.linspace(0, 1, count + 2)[1:-1])
    for end in ends:
        if (at_end := knots == end).all():
            raise ValueError(_TOO_TIED)
        nearest = knots[~at_end][np.abs(knots[~at_end] - end).argmin()]
        knots[at_end] += _SHOVE * (nearest - end)
    return knots.tolist()


def restricted(x: Floats, count: int) -> Floats:
    """The default knots of rms::rcs."""
    distinct, counts = np.unique(x, return_counts=True)
    if len(distinct) - 2 <= count:
        return distinct[1:-1]
    outer = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
    # A heavily tied smallest or largest value puts a knot at its neighbour.
    is_tied = counts / len(x) >= _TIED_SHARE
    has_first, has_last = is_tied[[0, -1]] & ~is_tied[1:-1].any()
    x = np.sort(x)[counts[:2].sum() * has_first : len(x) - counts[-2:].sum() * has_last]
    left = count - int(has_first) - int(has_last)
    knots = np.quantile(x, np.linspace(outer if left > 2 else 0.5, 1 - outer, left))
    if len(np.unique(knots)) < min(left, 3) or len(x) < _OUTER_RANK:
        raise ValueError(_TOO_TIED)
    if left > 1 and len(x) < _FEW_ROWS:
        knots[0] = knots[0] if has_first else x[_OUTER_RANK - 1]
        knots[-1] = knots[-1] if has_last else x[-_OUTER_RANK]
    return np.unique(np.r_[knots, distinct[[1, -2]][[has_first, has_last]]])

"""Centring, polynomials and splines. `state` holds what they took from the fitted data."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.design.language import knots as placing
from jaxaft.design.language import values
from jaxaft.design.language.factors import State


class Basis(NamedTuple):
    """Several columns that enter as one term. They are numbered from 1."""

    matrix: Floats
    spans_intercept: bool = False
    """If so, they are numbered from 0, and the first goes where the model has an intercept."""
    warning: str = ""


class Width(NamedTuple):
    """Checks a number of columns against the most that a basis may have."""

    most: int

    def __call__(self, value: Any, name: str, least: int = 1) -> int:
        return values.whole_number(value, name, least, self.most)


def scale(x: Any, center: Any = True, scale: Any = True, ddof: float = 1, *, state: State) -> Any:
    x = _numbers(x)
    if not state:
        known = _finite(x)
        middle = known.mean() if center is True else float(center)
        spread = np.sqrt(((known - middle) ** 2).sum() / (len(known) - ddof))
        state["center"] = middle
        state["scale"] = spread if scale is True else None if scale is False else float(scale)
    shift, spread = state["center"], state["scale"]
    return pd.Series((x - (0 if shift is None else shift)) / (1 if spread is None else spread))


def center(x: Any, *, state: State) -> Any:
    return scale(x, scale=False, state=state)


def poly(x: Any, degree: Any = 1, raw: Any = False, *, state: State, width: Width) -> Basis:
    if isinstance(degree, pd.Series):
        raise ValueError("It takes one column. Write poly(x, 2) * poly(y, 2) for two.")
    x, degree = _numbers(x), width(degree, "degree")
    if values.flag(raw, "raw"):
        return Basis(x[:, None] ** np.arange(1.0, degree + 1))
    if not state:
        if degree >= len(np.unique(_finite(x))):
            raise ValueError("Its degree must be less than the number of different values.")
        _formulaic("poly")(_finite(x), degree, _state=state)
    return Basis(np.asarray(_formulaic("poly")(x, degree, _state=state)))


def bs(
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    *,
    boundary_knots: Any = None,
    include_intercept: Any = False,
    lower_bound: Any = None,
    upper_bound: Any = None,
    extrapolation: Any = None,
    state: State,
    width: Width,
) -> Basis:
    """B-splines, with R's arguments and formulaic's."""
    x, degree, spans = _numbers(x), width(degree, "degree", 0), bool(intercept or include_intercept)
    is_new = bool(state)
    if not state:
        ends = placing.boundary(_finite(x), boundary_knots, lower_bound, upper_bound)
        count = 0 if df is None else width(df, "df", degree + spans) - degree - spans
        inner = placing.interior(_finite(x), ends, count, _given_knots(knots, df, width))
        state["lower_bound"], state["upper_bound"] = ends
        state["knots"] = np.pad([ends[0], *inner, ends[1]], degree, mode="edge").tolist()
    width(len(state["knots"]) - degree - 2 + spans, "number of columns")
    options = {"degree": degree, "include_intercept": spans, "_state": state}
    columns = _formulaic("bs")(x, extrapolation=extrapolation or "extend", **options)
    lower, upper, warning = state["lower_bound"], state["upper_bound"], ""
    outside = int(((x < lower) | (x > upper)).sum())
    if is_new and outside and extrapolation is None:
        warning = (
            f"was fitted from {lower:g} to {upper:g}, and is extrapolated for "
            f"{messages.count(outside, 'row')}. Those predictions may be far off."
        )
    return _basis(columns, x)._replace(spans_intercept=spans, warning=warning)


def ns(
    x: Any,
    df: Any = None,
    knots: Any = None,
    intercept: Any = False,
    boundary_knots: Any = None,
    *,
    state: State,
    width: Width,
) -> Basis:
    """Natural cubic splines: the B-splines that have no curvature at the ends, and go on straight.

    Householder's QR of that constraint gives the same columns as R's.
    """
    # SciPy's interpolation takes a third of a second to import.
    from scipy.interpolate import BSpline

    x, spans = _numbers(x), values.flag(intercept, "intercept")
    if not state:
        ends = placing.boundary(_finite(x), boundary_knots)
        count = 0 if df is None else width(df, "df", 1 + spans) - 1 - spans
        inner = placing.interior(_finite(x), ends, count, _given_knots(knots, df, width))
        state["knots"] = [ends[0], *inner, ends[1]]
    count = width(len(state["knots"]) - 1 + spans, "number of columns")
    padded, ends = np.pad(state["knots"], 3, mode="edge"), state["knots"][:: count - spans]
    each = np.eye(len(padded) - 4)[:, 1 - spans :]
    straight = np.linalg.qr(BSpline(padded, each, 3)(ends, nu=2).T, mode="complete")[0][:, 2:]
    spline, inside = BSpline(padded, each @ straight, 3), np.clip(x, *ends)
    matrix = spline(inside)
    if (beyond := x != inside).any():
        matrix[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return Basis(matrix)


def rcs(x: Any, parms: Any = 5, *, state: State, width: Width) -> Basis:
    """Harrell's restricted cubic splines: x, and truncated cubes in the units of x."""
    x = _numbers(x)
    if not state:
        given = np.unique(values.floats(values.vector(parms)))
        if len(given) == 1:
            given = placing.restricted(_finite(x), width(given.item(), "number of knots", 3))
        state["knots"] = given.tolist()
    width(len(knots := np.array(state["knots"])), "number of different knots", 3)
    cubes = np.maximum((x[:, None] - knots) / (knots[-1] - knots[0]) ** (2 / 3), 0) ** 3
    # These shares of the last two cubes cancel each one's curvature beyond the last knot.
    share = (knots[-1] - knots[:-2]) / (knots[-1] - knots[-2])
    bends = cubes[:, :-2] - cubes[:, -2:-1] * share + cubes[:, -1:] * (share - 1)
    return Basis(np.column_stack([x, bends]))


def regression_spline(
    name: str,
    x: Any,
    df: Any = None,
    knots: Any = None,
    lower_bound: Any = None,
    upper_bound: Any = None,
    constraints: Any = None,
    *,
    extrapolation: Any = "extend",
    state: State,
    width: Width,
) -> Basis:
    """Formulaic's cr and cc."""
    df = None if df is None else width(df, "df")
    knots, x = _given_knots(knots, df, width), _numbers(x)
    width(len(state.get("knots", ())) - 2, "number of knots", -2)
    given = df, knots, lower_bound, upper_bound, constraints
    return _basis(_formulaic(name)(x, *given, extrapolation=extrapolation, _state=state), x)


def _given_knots(knots: Any, df: Any, width: Width) -> list[float] | None:
    if knots is None:
        return None
    if df is not None:
        raise ValueError("Give df= or knots=, not both.")
    width(len(knots := values.vector(knots)), "number of knots", 0)
    return np.sort(values.floats(knots)).tolist()


def _numbers(x: Any) -> Floats:
    return values.floats(values.column(x))


def _finite(x: Floats) -> Floats:
    if not (finite := np.isfinite(x)).any():
        raise ValueError("Its column is not finite in any row.")
    return x[finite]


def _basis(columns: Any, x: Floats) -> Basis:
    matrix = np.column_stack([columns[key] for key in columns])
    matrix[~np.isfinite(x)] = np.nan
    return Basis(matrix)


def _formulaic(name: str) -> Any:
    # It takes a quarter of a second to import, and most formulas do without it.
    from formulaic.transforms import TRANSFORMS

    return TRANSFORMS[name]

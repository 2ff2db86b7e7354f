"""Every name that a term may use, and how a call's arguments reach its function."""

import inspect
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.design.language import bases, dates, factors, operators, values
from jaxaft.design.language.operators import elementwise

Function = Callable[..., Any]


def _ufunc(function: np.ufunc) -> Function:
    """A further argument would be one for NumPy to write into."""
    if function.nin == 1:
        return lambda x: elementwise(function, x)
    return lambda x1, x2: elementwise(function, x1, x2)


def _parallel(function: np.ufunc) -> Function:
    """The interpreter sees to `na_rm`, since it knows where the gaps are."""
    return lambda *given, na_rm=False: reduce(partial(elementwise, function), given)


def _on_text(x: Any, change: Callable[[Any], Any]) -> pd.Series:
    text = values.as_series(values.as_text(values.array(values.column(x))))
    return values.as_series(change(text.str).to_numpy())


def _summary(function: Function) -> Function:
    return lambda x, *, na_rm=False: function(x)


_UFUNCS = {
    name: _ufunc(function)
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
}
_AS_IN_NUMPY = (
    *("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign", "floor", "trunc"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
)
_RENAMED = {"ceiling": "ceil", "asin": "arcsin", "acos": "arccos", "atan": "arctan"}
_RENAMED |= {"asinh": "arcsinh", "atanh": "arctanh", "xor": "logical_xor"}

SUMMARIES: dict[str, Function] = {
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "sd": _summary(partial(np.std, ddof=1)),
    "var": _summary(partial(np.var, ddof=1)),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "range": _summary(lambda x: [x.min(), x.max()]),
    "IQR": _summary(lambda x: np.ptp(np.quantile(x, [0.25, 0.75]))),
    "quantile": lambda x, probs=(0, 0.25, 0.5, 0.75, 1), *, na_rm=False: np.quantile(x, probs),
    **{f"np.{name}": _summary(getattr(np, name)) for name in ("mean", "median", "min", "max")},
    **{f".{name}": _summary(getattr(np, name)) for name in ("mean", "median", "min", "max")},
    "np.std": lambda x, *, ddof=0: np.std(x, ddof=ddof),
    ".std": lambda x, *, ddof=1: np.std(x, ddof=ddof),
    "np.quantile": lambda x, q, *, method="linear": np.quantile(x, q, method=method),
    "np.percentile": lambda x, q, *, method="linear": np.percentile(x, q, method=method),
    ".quantile": lambda x, q=0.5, interpolation="linear": np.quantile(x, q, method=interpolation),
}
"""Each takes a column's finite numbers. Its result is remembered for new data."""

FUNCTIONS: dict[str, Function] = {
    **{f"np.{name}": function for name, function in _UFUNCS.items()},
    **{name: _UFUNCS[name] for name in _AS_IN_NUMPY},
    **{name: _UFUNCS[numpy_name] for name, numpy_name in _RENAMED.items()},
    **SUMMARIES,
    "I": lambda x: x,
    "c": operators.combine,
    "seq": operators.sequence,
    "log": operators.log,
    "pmin": _parallel(np.minimum),
    "pmax": _parallel(np.maximum),
    "ifelse": operators.ifelse,
    "np.where": operators.where,
    "round": operators.round_as_in_r,
    **dict.fromkeys(["np.round", ".round"], operators.round_as_in_numpy),
    **dict.fromkeys(["np.clip", ".clip"], operators.clip),
    ".abs": _UFUNCS["abs"],
    ".isin": lambda x, values: operators.is_in(x, values),
    ".between": operators.between,
    # Conversions.
    **dict.fromkeys(["as.numeric", "as.double"], operators.as_numeric),
    "is.na": lambda x: values.row_by_row(lambda x: pd.isna(values.array(x)), x),
    "as.integer": operators.as_integer,
    "as.logical": lambda x: operators.logical(np.asarray, x),
    "as.character": lambda x: values.row_by_row(lambda x: values.as_text(values.array(x)), x),
    ".astype": operators.astype,
    # Factors.
    "C": factors.contrasted,
    "factor": factors.factor,
    **dict.fromkeys(["as.factor", "droplevels"], factors.as_factor),
    **dict.fromkeys(["ordered", "as.ordered"], factors.ordered),
    "relevel": factors.relevel,
    "cut": factors.cut,
    "interaction": factors.interaction,
    "strata": factors.strata,
    # Bases.
    "scale": bases.scale,
    "center": bases.center,
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
    "rcs": bases.rcs,
    "cr": partial(bases.regression_spline, "cr"),
    "cc": partial(bases.regression_spline, "cc"),
    # Text.
    "paste": factors.paste,
    "paste0": lambda *parts: factors.paste(*parts, sep=""),
    **dict.fromkeys(["tolower", ".str.lower"], lambda x: _on_text(x, lambda s: s.lower())),
    "toupper": lambda x: _on_text(x, lambda text: text.upper()),
    "trimws": lambda x: _on_text(x, lambda text: text.strip()),
    ".str.strip": lambda x, to_strip=None: _on_text(x, lambda text: text.strip(to_strip)),
    "startsWith": lambda x, prefix: _on_text(x, lambda text: text.startswith(prefix)),
    ".str.startswith": lambda x, pat: _on_text(x, lambda text: text.startswith(pat)),
    # Dates.
    "as.Date": dates.as_date,
    "difftime": dates.difftime,
    "utc": dates.utc,
    ".dt.total_seconds": dates.total_seconds,
    "as_in_pandas": operators.as_in_pandas,
}
"""A name that starts with a dot is a column's method, and takes that column first."""

ATTRIBUTES: dict[str, Function] = {
    "dt.days": lambda days: operators.as_integer(elementwise(np.floor, days)),
    "dt.year": partial(dates.part, "year"),
    "dt.month": partial(dates.part, "month"),
}
CONTRASTS = (
    *("Treatment", "Sum", "Helmert", "Diff", "Poly"),
    *(f"contr.{name}" for name in ("treatment", "sum", "helmert", "diff", "poly", "SAS")),
)
RESERVED: dict[str, Any] = {
    **dict.fromkeys(["TRUE", "True"], True),
    **dict.fromkeys(["FALSE", "False"], False),
    **dict.fromkeys(["NULL", "None"]),
    **dict.fromkeys(["NA", "NaN", "np.nan"], np.nan),
    **dict.fromkeys(["Inf", "np.inf"], np.inf),
    "np.pi": np.pi,
    **{name: factors.Contrast(name) for name in CONTRASTS},
    **{kind.__name__: kind for kind in (bool, int, float, str)},
}
CONSTANTS: dict[str, Any] = RESERVED | {"T": True, "F": False, "pi": np.pi}
"""As in R, the caller's own variables come before the last three."""

_NOT_IN_R = "center", "cr", "cc"
_SUPPLIED = "state", "width"
_OWN_TERM = "It is a term of its own, as in '~ age + {}(x)'."
_REMEDIES = {
    "offset()": _OWN_TERM.format("offset"),
    "cluster()": _OWN_TERM.format("cluster"),
    "cbind()": "Write Surv(time, event) for a response, and join terms with +.",
    "pspline()": "No spline here is penalised. ns(x, 4) has about as much freedom.",
    "frailty()": "There is no frailty model. cluster(x) gives errors that allow for the groups.",
}


def learns_from_all_rows(name: str) -> bool:
    """R's functions see a column before the rows that lack other columns are dropped."""
    return not name.startswith(("np.", ".")) and name not in _NOT_IN_R


def refusal(text: str) -> str:
    remedy = _REMEDIES.get(
        text,
        "A term can use arithmetic, comparisons, factor, relevel, cut, ifelse, poly, ns, rcs, bs "
        "and the other functions in the manual. Compute anything else as a column first.",
    )
    return f"The formula uses {text}, which jaxaft does not provide. {remedy}"


@cache
def parameters(name: str) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(FUNCTIONS[name]).parameters)


def bind(name: str, arguments: list[tuple[str | None, Any]]) -> tuple[list[Any], dict[str, Any]]:
    """R's matching: the named arguments first, and then the others in the places that are left."""
    known = {key: p for key, p in parameters(name).items() if key not in _SUPPLIED}
    unnamed = [value for key, value in arguments if key is None]
    named = {_as_parameter(key): value for key, value in arguments if key}
    takes_any = any(p.kind is p.VAR_POSITIONAL for p in known.values())
    places = [key for key, p in known.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    left = [key for key in places if key not in named]
    bound = named | dict(zip(left, unnamed, strict=False))
    if (
        len(named) + len(unnamed) < len(arguments)
        or not named.keys() <= known.keys()
        or (len(unnamed) > len(left) and not takes_any)
        or any(known[key].default is inspect.Parameter.empty for key in places if key not in bound)
    ):
        taken = messages.join([key.strip("_").replace("_", ".") for key in known])
        hint = f" For each row's own, write p{name[-3:]}()." if name[-3:] in ("min", "max") else ""
        raise ValueError(f"{name}() does not take those arguments. It takes {taken}.{hint}")
    return unnamed if takes_any else [], bound


def _as_parameter(name: str) -> str:
    """R's include.lowest and Boundary.knots are include_lowest and boundary_knots."""
    return "from_" if name == "from" else name.lower().replace(".", "_")

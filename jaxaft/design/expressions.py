"""The language inside a term, and its interpreter. Nothing outside these tables can run.

Every function works row by row, or remembers what it took from the fitted data. So new data are
coded as the fitted data were, and a formula from a saved file cannot run other code.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from jaxaft.design import messages
from jaxaft.design.columns import as_series


def _strata(*columns: Any) -> pd.Series:
    if len(columns) == 1:
        return pd.Series(columns[0]).astype("category")
    shown = [
        pd.Series(column, dtype=object).map(lambda v: v if isinstance(v, str) else f"{v:.15g}")
        for column in columns
    ]
    return reduce(lambda a, b: a + ", " + b, shown).astype("category")


_UFUNCS = {
    f"np.{name}": function
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
} | {name: getattr(np, name) for name in ("log", "log2", "log10", "exp", "sqrt", "abs")}
_CONTRASTS = {
    name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")
} | {
    f"contr.{name}": getattr(TRANSFORMS["contr"], name)
    for name in ("treatment", "sum", "helmert", "diff", "poly", "SAS")
}
_STATEFUL = {name: TRANSFORMS[name] for name in ("center", "scale", "poly", "bs", "cr", "cc")}
_SUMMARY_NAMES = ("mean", "median", "std", "min", "max", "quantile")
_SUMMARIES = {f"np.{name}": getattr(np, name) for name in (*_SUMMARY_NAMES, "percentile")}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "C": TRANSFORMS["C"],
    "I": lambda values: values,
    "strata": _strata,
    "np.where": lambda condition, yes, no: np.where(condition, yes, no),
    "np.clip": lambda values, lower, upper: np.clip(values, lower, upper),
    "np.round": lambda values, decimals=0: np.round(values, decimals),
    **_UFUNCS,
    **_STATEFUL,
    **_SUMMARIES,
}
_VALUES = {"np.pi": np.pi, "np.inf": np.inf, "np.nan": np.nan, **_CONTRASTS} | {
    kind.__name__: kind for kind in (bool, int, float, str)
}
_METHODS = {"isin", "between", "clip", "astype", "abs", "round", "str.lower", "str.strip"}
_METHODS |= {"str.startswith", "dt.total_seconds", *_SUMMARY_NAMES}
_ATTRIBUTES = {"dt.days", "dt.year", "dt.month"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: np.float_power,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Invert: operator.invert,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_REMEDIES = {
    "factor()": "Write C(x).",
    "as.factor()": "Write C(x).",
    "ns()": "Write cr(x, df=3, constraints='center').",
    "cluster()": "Name the column with cluster=.",
    "offset()": "An offset is a term of its own, as in '~ age + offset(x)'.",
}


def is_function(name: str) -> bool:
    return name in _FUNCTIONS


def is_provided(name: str) -> bool:
    return name in _FUNCTIONS or name in _VALUES


def is_member(name: str) -> bool:
    """Whether a column may be followed by a dot and this."""
    return name in _METHODS or name in _ATTRIBUTES


def refusal(text: str) -> str:
    remedy = _REMEDIES.get(
        text,
        "A term can use arithmetic, comparisons joined by & and |, NumPy's elementwise functions, "
        "C, I, center, scale, poly, bs and cr. Compute anything else as a column first.",
    )
    return f"The formula uses {text}, which jaxaft does not provide. {remedy}"


class Interpreter:
    """Evaluates expressions on some columns. `memory` holds what was taken from the fitted data."""

    def __init__(
        self, columns: Mapping[str, Any], memory: dict[str, Any], decode: Callable[[str], str]
    ) -> None:
        self._columns, self._memory, self._decode = columns, memory, decode

    def __call__(self, expression: str) -> Any:
        if expression in self._columns:
            return as_series(self._columns[expression])
        try:
            with np.errstate(all="ignore"):
                values = self._value(ast.parse(expression, mode="eval").body)
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            SyntaxError,
            TypeError,
            ValueError,
        ) as error:
            reason = f"{expression!r} cannot be evaluated. {error}"
            raise ValueError(self._decode(reason)) from None
        is_duration = isinstance(values, pd.Series) and values.dtype.kind == "m"
        return values / np.timedelta64(1, "D") if is_duration else values

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item) for item in items]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._value(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return _OPERATORS[type(op)](self._value(left), self._value(right))
            case ast.Name(name) if name in self._columns:
                return pd.Series(self._columns[name], copy=False)
            case ast.Name() | ast.Attribute() if ast.unparse(node) in _VALUES:
                return _VALUES[ast.unparse(node)]
            case ast.Attribute() if _member(node)[1] in _ATTRIBUTES:
                return self._of_series(node)
            case ast.Call():
                return self._call(node)
        raise ValueError(refusal(ast.unparse(node)))

    def _of_series(self, node: ast.Attribute) -> Any:
        owner, path = _member(node)
        return operator.attrgetter(path)(pd.Series(self._value(owner)))

    def _call(self, node: ast.Call) -> Any:
        name, key = ast.unparse(node.func), ast.unparse(node)
        function = _FUNCTIONS.get(name) or _CONTRASTS.get(name)
        method = _member(node.func)[1] if isinstance(node.func, ast.Attribute) else None
        if function is None and isinstance(node.func, ast.Attribute) and method in _METHODS:
            function = self._of_series(node.func)
        if function is None:
            raise ValueError(refusal(f"{name}()"))
        args = [self._value(argument) for argument in node.args]
        options = {str(option.arg): self._value(option.value) for option in node.keywords}
        # These would have a function write into a column, or reach formulaic's internals.
        writes = not {"out", "inplace", "overwrite_input"}.isdisjoint(options)
        writes |= name in _UFUNCS and bool(options or len(args) != _UFUNCS[name].nin)
        if writes or any(option.startswith("_") for option in options):
            raise ValueError(f"{name}() does not take those arguments.")

        if method in (*_SUMMARY_NAMES, "percentile"):
            if key not in self._memory:
                self._memory[key] = np.asarray(function(*args[:2], **options), float).tolist()
            return self._memory[key]
        if name in _STATEFUL:
            if name == "bs" and key in self._memory:
                self._extend_spline(key, args[0], options)
            options["_state"] = self._memory.setdefault(key, {})
        return function(*args, **options)

    def _extend_spline(self, key: str, values: Any, options: dict[str, Any]) -> None:
        lower, upper = (self._memory[key][bound] for bound in ("lower_bound", "upper_bound"))
        if "extrapolation" not in options and (
            outside := np.sum((values < lower) | (values > upper))
        ):
            options["extrapolation"] = "extend"
            messages.warn(
                f"{self._decode(key)} was fitted from {lower:g} to {upper:g}, and is extrapolated "
                f"for {messages.count(outside, 'row')}. Those predictions may be far off.",
                messages.DataWarning,
            )


def _member(node: ast.Attribute) -> tuple[ast.expr, str]:
    """The owner and the path after it, as in x and 'dt.days'."""
    if isinstance(node.value, ast.Attribute) and node.value.attr in ("dt", "str"):
        return node.value.value, f"{node.value.attr}.{node.attr}"
    return node.value, node.attr

"""Operators and elementwise functions, with R's types: arithmetic takes booleans as numbers."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft.arrays import Flags
from jaxaft.design.language import dates, values
from jaxaft.design.language.values import array, floats, is_date, is_factor, numbers, row_by_row
from jaxaft.design.limits import MAX_LIST

# Half of what int64 holds, so that rounding in the test cannot hide an overflow.
_LARGEST_INTEGER = 2.0**62
# A float has no more than these.
_MOST_DIGITS = 15
_ON_BITS = "bitwise_and", "bitwise_or", "bitwise_xor", "invert"
_ON_WHOLE_NUMBERS = *_ON_BITS, "bitwise_count", "left_shift", "right_shift", "gcd", "lcm"
_KEEP_INTEGERS = (
    *("add", "subtract", "multiply", "floor_divide", "remainder", "fmod", "square"),
    *("negative", "positive", "absolute", "sign", "minimum", "maximum"),
)


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """A NumPy function, which neither wraps on integers nor treats booleans as logic."""
    if function in (np.minimum, np.maximum) and all(map(is_date, operands)):
        is_first = compare(operator.le if function is np.minimum else operator.ge, *operands)
        return where(is_first, *operands)
    return row_by_row(partial(_on_numbers, function), *operands)


def _on_numbers(function: Callable[..., Any], *operands: Any) -> NDArray:
    given = [numbers(operand) for operand in operands]
    if function.__name__ in _ON_WHOLE_NUMBERS:
        if any((part % 1).any() for part in given):
            raise ValueError("It needs whole numbers.")
        return function(*(a if a.dtype == bool else a.astype(np.int64) for a in given))
    result = function(*(part.astype(float, copy=False) for part in given))
    # Integers stay integers, since they name a factor's levels and keep an identifier's digits.
    if function.__name__ in _KEEP_INTEGERS and all(part.dtype.kind in "bi" for part in given):
        exact = function(*(part.astype(np.int64, copy=False) for part in given))
        return exact if (np.abs(result) < _LARGEST_INTEGER).all() else result
    return result


def add(left: Any, right: Any) -> Any:
    if not any(map(is_date, (left, right))) and values.is_text(array(left)):
        return row_by_row(lambda a, b: array(a) + array(b), left, right)
    return elementwise(np.add, left, right)


def subtract(left: Any, right: Any) -> Any:
    if is_date(left) or is_date(right):
        return dates.difftime(left, right, units="days")
    return elementwise(np.subtract, left, right)


def compare(test: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if is_date(left) or is_date(right):
        return test(*dates.comparable(left, right))
    for side in filter(lambda side: array(side).dtype == float, (left, right)):
        _check_known(array(side))
    if test in (operator.eq, operator.ne):
        return row_by_row(lambda a, b: test(*_of_one_type(a, b)), left, right)
    if is_factor(left) or is_factor(right):
        return row_by_row(lambda a, b: test(*_places_in_order(a, b)), left, right)
    if values.is_text(array(left)) and values.is_text(array(right)):
        texts = pd.unique(np.append(array(left), array(right)))
        values.check_order_is_plain(texts, "List the values that you mean with %in%.")
        return row_by_row(lambda a, b: test(array(a), array(b)), left, right)
    return row_by_row(lambda a, b: test(numbers(a), numbers(b)), left, right)


def _of_one_type(*given: Any) -> list[NDArray]:
    """Beside text, a number counts as its text, so that x == "2" holds where x is 2."""
    arrays = [array(value) for value in given]
    return [*map(values.as_text, arrays)] if any(map(values.is_text, arrays)) else arrays


def _places_in_order(*sides: Any) -> list[NDArray]:
    factor = next(filter(is_factor, sides))
    if not factor.cat.ordered:
        raise ValueError("The factor's levels have no order. List those that you mean with %in%.")
    places = []
    for side in sides:
        levels, labels = _of_one_type(factor.cat.categories.tolist(), side)
        places.append(pd.Index(levels).get_indexer(pd.Index(labels.ravel())))
        if (places[-1] < 0).any():
            raise ValueError("An ordered factor can be compared only with its own levels.")
    return places


def is_in(x: Any, choices: Any) -> Any:
    def test(x: Any) -> NDArray:
        given, wanted = _of_one_type(x, values.vector(choices))
        if not values.is_text(given):
            return np.isin(given, wanted)
        return pd.Series(given.ravel(), dtype=object).isin(wanted).to_numpy().reshape(given.shape)

    if is_date(x):
        return reduce(operator.or_, (compare(operator.eq, x, c) for c in values.vector(choices)))
    return row_by_row(test, x)


def truth(value: Any) -> Flags:
    """Any number but 0 is true."""
    if (given := numbers(value)).dtype == float:
        _check_known(given)
    return given.astype(bool, copy=False)


def _check_known(given: NDArray) -> None:
    """NumPy would call the test false, where R has no value."""
    if (unknown := np.isnan(given)).any():
        raise values.RowsError(
            "It tests something that is not a number in {rows}, such as the logarithm of a "
            "negative. To test for a missing value, write is.na(x).",
            unknown,
        )


def logical(function: Callable[..., Any], *operands: Any) -> Any:
    return row_by_row(lambda *given: function(*map(truth, given)), *operands)


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    if any(map(is_factor, (yes, no))) and not all(values.is_text(array(v)) for v in (yes, no)):
        raise ValueError("R would give the factor's codes, not its labels. Use as.character(x).")
    return where(test, yes, no)


def where(test: Any, yes: Any, no: Any) -> Any:
    if is_date(yes) and is_date(no):
        return dates.choose(truth(test), yes, no)

    def choose(test: Any, yes: Any, no: Any) -> NDArray:
        chosen = np.where(truth(test), *_of_one_type(yes, no))
        if values.is_text(chosen):
            lacking = [pd.isna(array(side)) for side in (yes, no)]
            chosen[np.where(truth(test), *lacking)] = None
        return chosen

    return row_by_row(choose, test, yes, no)


def sequence(from_: Any, to: Any, by: Any = None, *, length_out: Any = None) -> list[float]:
    if not all(isinstance(value, int | float | None) for value in (from_, to, by)):
        raise ValueError("A range needs numbers. Inside a call, write a * b for a product.")
    if by is None and length_out is not None:
        count = values.whole_number(length_out, "length", 1, MAX_LIST)
        return np.linspace(from_, to, count).tolist()
    step = (1 if to >= from_ else -1) if by is None else by
    # As in R, the end counts if only rounding falls short of it.
    steps = float(np.floor((to - from_) / step + 1e-10))
    count = values.whole_number(steps + 1, "length", 1, MAX_LIST)
    if length_out is not None:
        raise ValueError("Give by= or length.out=, not both.")
    return (from_ + step * np.arange(count)).tolist()


def combine(*items: Any) -> list[Any]:
    parts = [values.vector(item) for item in items]
    if any(isinstance(value, str) for part in parts for value in part):
        parts = [values.as_text(array(part)).tolist() for part in parts]
    return [value for part in parts for value in part]


def log(x: Any, base: Any = None) -> Any:
    if base is None:
        return elementwise(np.log, x)
    return row_by_row(lambda x, base: np.log(floats(x)) / np.log(floats(base)), x, base)


def round_as_in_numpy(x: Any, decimals: Any = 0) -> Any:
    places = values.whole_number(decimals, "number of digits", -_MOST_DIGITS, _MOST_DIGITS)
    if numbers(x).dtype.kind in "bi":
        return row_by_row(lambda x: np.round(numbers(x) * 1, places), x)
    return row_by_row(lambda x: np.round(floats(x), places), x)


def round_as_in_r(x: Any, digits: Any = 0) -> Any:
    """To the nearer neighbour as floats have it, so that 0.15 is 0.1. NumPy rounds 1.5 instead."""
    rough = round_as_in_numpy(x, digits)
    if digits <= 0 or numbers(x).dtype != float:
        return rough

    def nearer(x: Any, rough: Any) -> NDArray:
        x, unit = floats(x), 10.0**digits
        down, up = np.floor(x * unit) / unit, np.ceil(x * unit) / unit
        return np.select([x - down < up - x, x - down > up - x], [down, up], floats(rough))

    return row_by_row(nearer, x, rough)


def clip(x: Any, lower: Any = None, upper: Any = None) -> Any:
    x = x if lower is None else elementwise(np.maximum, x, lower)
    return x if upper is None else elementwise(np.minimum, x, upper)


def between(x: Any, left: Any, right: Any, inclusive: str = "both") -> Any:
    if inclusive not in ("both", "left", "right", "neither"):
        raise ValueError("inclusive= is 'both', 'left', 'right' or 'neither'.")
    above = compare(operator.ge if inclusive in ("both", "left") else operator.gt, x, left)
    return above & compare(operator.le if inclusive in ("both", "right") else operator.lt, x, right)


def as_numeric(x: Any) -> Any:
    if is_date(x):
        return dates.difftime(x, pd.Timestamp(0), units="days")
    if is_factor(x):
        raise ValueError(
            "R would give the factor's codes, not its labels. For the labels, write "
            "as.numeric(as.character(x)). For scores, make them a column."
        )
    if values.is_text(array(x)):
        return row_by_row(lambda x: array(x).astype(float), x)
    return row_by_row(floats, x)


def as_integer(x: Any) -> Any:
    whole = elementwise(np.trunc, as_numeric(x))
    if (np.abs(array(whole)) < _LARGEST_INTEGER).all():
        return row_by_row(lambda whole: array(whole).astype(np.int64), whole)
    return whole


def astype(x: Any, dtype: Any) -> Any:
    """pandas' conversion, which takes a factor's labels."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).lower()
    labels = values.as_series(array(values.column(x)))
    if name.startswith(("int", "uint")):
        return labels if labels.dtype.kind in "iu" else as_integer(labels)
    if name.startswith("float"):
        return as_numeric(labels)
    if name in ("bool", "boolean"):
        return logical(np.asarray, labels)
    if name in ("str", "string", "object", "category"):
        return x.astype("category") if name == "category" else x.astype(str).astype(object)
    raise ValueError("astype takes bool, int, float, str or 'category'.")


_ARITHMETIC = {
    "*": np.multiply,
    "/": np.true_divide,
    "%": np.remainder,
    "%%": np.remainder,
    "//": np.floor_divide,
    "%/%": np.floor_divide,
    "^": np.power,
    "**": np.power,
}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_IN_PANDAS: dict[tuple[str, int], Callable[..., Any]] = {
    **{("+", 2): operator.add, ("*", 2): operator.mul, ("-", 1): operator.neg},
    **{("&", 2): operator.and_, ("|", 2): operator.or_, ("~", 1): operator.invert},
    **{(symbol, 2): test for symbol, test in _COMPARISONS.items()},
    ("isin", 2): pd.Series.isin,
}


def as_in_pandas(*given: Any) -> Any:
    """An operator's symbol and its operands, as files of formats 1 and 2 were fitted with it."""
    symbol, *operands = given
    if symbol == "*":
        # Text times a number would be repeated, to any length.
        elementwise(np.multiply, *operands)
    return _IN_PANDAS[symbol, len(operands)](*map(dates.utc, operands))


BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": add,
    "-": subtract,
    "&": partial(logical, np.logical_and),
    "|": partial(logical, np.logical_or),
    "%in%": is_in,
    ":": sequence,
    **{symbol: partial(elementwise, function) for symbol, function in _ARITHMETIC.items()},
    **{symbol: partial(compare, test) for symbol, test in _COMPARISONS.items()},
}
UNARY: dict[str, Callable[[Any], Any]] = {
    "+": partial(elementwise, np.positive),
    "-": partial(elementwise, np.negative),
    "!": partial(logical, np.logical_not),
    "~": partial(logical, np.logical_not),
}

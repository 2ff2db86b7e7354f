"""The values inside a term: a column is a Series, a constant is itself, and a vector is a list."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import messages
from jaxaft.arrays import Flags, Floats
from jaxaft.design.columns import as_series


class RowsError(ValueError):
    """A fault in some rows, whose labels the interpreter puts in place of {rows}."""

    def __init__(self, text: str, rows: Flags) -> None:
        super().__init__(text)
        self.rows = rows


def is_factor(value: Any) -> bool:
    return isinstance(value, pd.Series) and isinstance(value.dtype, pd.CategoricalDtype)


def is_date(value: Any) -> bool:
    is_column = isinstance(value, pd.Series) and value.dtype.kind == "M"
    return is_column or isinstance(value, pd.Timestamp)


def is_text(array: NDArray) -> bool:
    return array.dtype.kind in "OU"


def array(value: Any) -> NDArray:
    """Numbers, booleans or text. A factor gives its labels."""
    if isinstance(value, pd.Series):
        return value.to_numpy()
    if type(value) is int and abs(value) >= 2**64:
        return np.asarray(float(value))
    if not isinstance(value, list | tuple | int | float | str | np.generic):
        raise TypeError("It needs one column, number or text where it has something else.")
    result = np.asarray(value)
    return result.astype(object) if result.dtype.kind == "U" else result


def numbers(value: Any) -> NDArray:
    """Booleans, integers or floats, as they are."""
    if is_factor(value):
        raise TypeError(
            "It needs numbers where it has a factor. If the labels are the numbers, write "
            "as.numeric(as.character(x))."
        )
    if is_date(value):
        raise TypeError("It needs numbers where it has dates. Subtract a start date first.")
    if (result := array(value)).dtype.kind not in "biuf":
        shown = messages.listing(pd.unique(result.ravel()))
        raise TypeError(f"It needs numbers where it has {shown}.")
    return result


def floats(value: Any) -> Floats:
    return numbers(value).astype(float, copy=False)


def column(value: Any) -> pd.Series:
    if not isinstance(value, pd.Series):
        raise TypeError("Its first argument must be one column.")
    return value


def vector(value: Any) -> list[Any]:
    if isinstance(value, pd.Series):
        raise TypeError("It needs a list such as c(1, 2) where it has a column.")
    return np.ravel(array(value)).tolist()


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1 or value < least:
        raise ValueError(f"Its {name} must be a whole number from {least} up.")
    if value > most:
        raise ValueError(f"Its {name} is past the limit of {most:,}.")
    return int(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"Its {name} must be TRUE or FALSE.")
    return value


def row_by_row(function: Callable[..., Any], *values: Any) -> Any:
    """A column if any value is one. R would recycle a list along the rows, which nobody means."""
    has_column = any(isinstance(value, pd.Series) for value in values)
    if has_column and any(isinstance(v, list | tuple) and len(v) != 1 for v in values):
        raise ValueError(
            "It sets a column against a list. To test for any of several values, write "
            "x %in% c(1, 2). Values for each row belong in the data, as a column."
        )
    result = np.asarray(function(*values))
    return as_series(result) if has_column else result.tolist()


def as_text(values: NDArray) -> NDArray[np.object_]:
    """As R's as.character writes them."""
    codes, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
    return np.array([*map(_text, distinct.tolist())], object)[codes].reshape(values.shape)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def check_order_is_plain(texts: Any, remedy: str) -> None:
    """R sorts text by the language's rules, which pass over case and punctuation."""
    ordered = sorted(text for text in texts if isinstance(text, str))
    if ordered != sorted(ordered, key=lambda text: [*filter(str.isalnum, text.casefold())]):
        raise ValueError(
            f"The order of {messages.listing(ordered)} depends on the language. {remedy}"
        )

"""Reads the columns that a formula uses, and refuses those that would be misread."""

import re
import unicodedata
from collections import defaultdict
from datetime import timedelta, timezone
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import messages
from jaxaft.arrays import Flags
from jaxaft.design.backends import LARGEST_EXACT_FLOAT

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal"}
_TYPED_NUMBER = re.compile(
    r"\s*(?P<sign>[<>≤≥=~$€£]*)\s*[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[%$€£]?\s*"
)
_MAX_TEXT_LEVELS = 100
MIXED_ZONES = timezone(timedelta(minutes=1))
"""No place has this offset. It marks dates whose instants are known, but which share no clock."""


def as_series(values: Any) -> pd.Series:
    """Without the scan and the copy by which pandas would give text its own type."""
    return pd.Series(values, dtype=values.dtype, copy=False)


def is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def is_temporal(column: pd.Series) -> bool:
    if column.dtype == object:
        return pd.api.types.infer_dtype(column).startswith(("date", "timedelta"))
    return column.dtype.kind in "mM"


def is_missing(column: pd.Series) -> Flags:
    """Missing cells, counting the blank text that spreadsheets leave."""
    if column.dtype == np.float64:
        return np.isnan(column.to_numpy())
    missing = np.asarray(pd.isna(column.array))
    if is_text(column) or isinstance(column.dtype, pd.CategoricalDtype):
        blanks = [cell for cell in column.unique() if isinstance(cell, str) and not cell.strip()]
        if blanks:
            return missing | column.isin(blanks).to_numpy()
    return missing


def plain(name: str, column: pd.Series, labels: pd.Index, *, finite: bool = True) -> Any:
    """A complete column as NumPy numbers, booleans or text, as dates, or as a categorical."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(column).remove_unused_categories()
        _check_spellings(name, categorical.categories)
        # Levels such as pd.cut's intervals become their text, which a file can hold.
        levels = [v if isinstance(v, str | Real) else str(v) for v in categorical.categories]
        return pd.Categorical.from_codes(categorical.codes, pd.Index(levels), categorical.ordered)
    if column.dtype.kind == "m":
        return column.to_numpy() / np.timedelta64(1, "D")
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.array
    values = column.to_numpy()
    if values.dtype == object:
        kind = pd.api.types.infer_dtype(values)
        if kind.startswith("timedelta"):
            return plain(name, pd.to_timedelta(column), labels)
        if kind.startswith("date"):
            return plain(name, _as_dates(column), labels)
        values = _from_objects(values, kind)
        if values.dtype == object:
            _check_spellings(name, pd.unique(values))
    if values.dtype.kind == "c":
        raise ValueError(f"{name!r} holds complex numbers. Give their real part or modulus.")
    if finite and values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise ValueError(
            f"{name!r} is infinite in {messages.rows(labels[infinite])}, as after a division by 0 "
            "or an overflow. Correct how those values were computed."
        )
    if values.dtype.kind == "f":
        return values.astype(float, copy=False)
    if values.dtype.kind == "i" or (values.dtype.kind == "u" and values.max() < 2**63):
        return values.astype(np.int64, copy=False)
    return values


def _from_objects(values: NDArray, kind: str) -> NDArray:
    if kind in ("string", "boolean"):
        return values.astype(bool) if kind == "boolean" else values
    if kind not in _NUMBER_KINDS and not all(isinstance(cell, Real | Decimal) for cell in values):
        return values.astype(str).astype(object)
    floats = values.astype(float)
    is_whole = np.isfinite(floats).all() and not (floats % 1).any()
    if not is_whole or (kind != "integer" and np.abs(floats).max() < LARGEST_EXACT_FLOAT):
        return floats
    if np.abs(floats).max() < 2**63:
        return values.astype(np.int64)
    # Longer identifiers stay distinct as text.
    is_exact = len(pd.unique(floats)) == len(pd.unique(values))
    return floats if is_exact else values.astype(str).astype(object)


def _as_dates(column: pd.Series) -> pd.Series:
    instants = pd.to_datetime(column, utc=True)
    zone, *others = {getattr(cell, "tzinfo", None) for cell in column}
    return instants.dt.tz_convert(MIXED_ZONES if others else zone)


def plain_bound(name: str, column: pd.Series, labels: pd.Index) -> Any:
    """`plain` for an end of an interval, which may be missing or infinite."""
    present = np.flatnonzero(~is_missing(column))
    if len(present) == 0:
        return np.full(len(column), np.nan)
    values = pd.Series(plain(name, column.iloc[present], labels[present], finite=False), present)
    check_not_numbers(name, values, labels[present])
    whole = values.reindex(range(len(column)))
    return whole.array if isinstance(whole.dtype, pd.DatetimeTZDtype) else whole.to_numpy()


def with_levels(shown: str, values: Any, levels: list[Any], labels: pd.Index) -> pd.Categorical:
    """New values of a factor. An unseen level is refused."""
    codes, seen = pd.factorize(values)
    places = {level: place for place, level in enumerate(levels)}
    codes = np.array([*(places.get(level, -1) for level in seen), -1])[codes]
    if (codes < 0).any():
        unseen = [level for level in seen if level not in places]
        raise ValueError(
            f"{shown} is {messages.listing(unseen)} in {messages.rows(labels[codes < 0])}, which "
            f"the fitted data never had. Its levels are {messages.listing(levels, most=20)}."
        )
    return pd.Categorical.from_codes(codes, pd.Index(levels))


def check_covariate(name: str, column: pd.Series, labels: pd.Index) -> None:
    """Refuse a column that enters the model as it is, but is neither numbers nor a factor."""
    if column.dtype.kind == "M":
        raise ValueError(
            f"{name!r} holds dates. Turn it into a number, such as the years since a start date, "
            "or leave it out of the formula."
        )
    if not is_text(column):
        return
    check_not_numbers(name, column, labels)
    levels, rows = len(column.unique()), len(column)
    if levels == rows > 2 or (levels > 10 and levels >= rows / 2) or levels > _MAX_TEXT_LEVELS:
        raise ValueError(
            f"{name!r} is text with {levels:,} different values in {rows:,} rows, like an "
            f"identifier. Leave it out, as in '~ . - {messages.quoted(name)}', or write "
            f"C({messages.quoted(name)}) if it really is a factor."
        )


def check_not_numbers(name: str, column: pd.Series, labels: pd.Index) -> None:
    """Refuse numbers that were read as text, which would otherwise become a factor."""
    if not is_text(column):
        return
    levels = [level for level in column.unique() if isinstance(level, str)]
    typed = [match for level in levels if (match := _TYPED_NUMBER.fullmatch(level))]
    # Levels such as '<50' and '>=50', with no plain number among them, are a real factor.
    if len(typed) <= len(levels) / 2 or all(match["sign"][:1] in tuple("<>≤≥") for match in typed):
        return
    unreadable = pd.to_numeric(column, errors="coerce").isna().to_numpy()
    cause = (
        f", because of {messages.listing(column[unreadable].unique())} in "
        f"{messages.rows(labels[unreadable])}. Correct those cells and convert"
        if unreadable.any()
        else ". Convert"
    )
    raise ValueError(
        f"{name!r} holds numbers as text{cause} the column with pd.to_numeric, "
        f"or write C({messages.quoted(name)}) if it is a factor."
    )


def _spelling(level: str) -> str:
    """What is left without case, stray spaces, invisible characters and a final full stop."""
    words = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
    return "".join(filter(str.isprintable, words)).removesuffix(".")


def _check_spellings(name: str, levels: Any) -> None:
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[_spelling(level)].append(level)
    if clashes := [level for group in spellings.values() if len(group) > 1 for level in group]:
        raise ValueError(
            f"{name!r} has levels that differ only in case, spaces or how they were typed: "
            f"{messages.listing(clashes)}. If they are one level, merge them, for instance with "
            ".str.strip().str.lower(). If they really differ, rename them."
        )

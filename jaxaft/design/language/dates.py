"""Dates inside a term. A duration is a number of days, and a date with no zone is in UTC."""

from typing import Any

import numpy as np
import pandas as pd

from jaxaft.arrays import Flags
from jaxaft.design.columns import MIXED_ZONES
from jaxaft.design.language import values

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def _dates(value: Any) -> Any:
    if not values.is_date(value):
        raise TypeError("It needs dates on both sides, or as.Date('2020-01-31').")
    return value


def _zone(dates: Any) -> Any:
    return dates.tz if isinstance(dates, pd.Timestamp) else dates.dt.tz


def utc(x: Any) -> Any:
    """The same instants, as a clock in UTC shows them. What is not a date is left alone."""
    if not values.is_date(x) or _zone(x) is None:
        return x
    return (x if isinstance(x, pd.Timestamp) else x.dt).tz_convert(None)


def on_own_clock(dates: Any) -> Any:
    if _zone(_dates(dates)) == MIXED_ZONES:
        raise ValueError(
            "The dates have several time zones. Give them one, with "
            "pd.to_datetime(column, utc=True).dt.tz_convert(zone)."
        )
    return (dates if isinstance(dates, pd.Timestamp) else dates.dt).tz_localize(None)


def as_date(x: Any) -> Any:
    """The day, on the column's own clock. Text must be year, month and day."""
    if not values.is_date(x):
        if not values.is_text(values.array(x)):
            raise TypeError("as.Date needs dates, or text such as '2020-01-31'.")
        x = pd.to_datetime(x.astype(object) if isinstance(x, pd.Series) else x, format="ISO8601")
    x = on_own_clock(x)
    return (x if isinstance(x, pd.Timestamp) else x.dt).normalize()


def difftime(time1: Any, time2: Any, *, units: str = "auto") -> Any:
    if units not in _SECONDS:
        raise ValueError("R would choose the unit from the data. Give one, as in units='days'.")
    return (utc(_dates(time1)) - utc(_dates(time2))) / np.timedelta64(_SECONDS[units], "s")


def comparable(left: Any, right: Any) -> list[Any]:
    """Text, and a date with no zone, are read on the other side's clock."""
    sides = [
        pd.to_datetime(side, format="ISO8601") if isinstance(side, str) else _dates(side)
        for side in (left, right)
    ]
    return [*map(utc if all(map(_zone, sides)) else on_own_clock, sides)]


def choose(test: Flags, yes: Any, no: Any) -> pd.Series:
    yes, no = (pd.Series(side, pd.RangeIndex(len(test))) for side in (yes, no))
    return yes.where(test, no) if _zone(yes) == _zone(no) else utc(yes).where(test, utc(no))


def part(name: str, x: Any) -> pd.Series:
    """The year or the month."""
    return getattr(on_own_clock(values.column(x)).dt, name).astype(np.int64)


def total_seconds(days: Any) -> Any:
    # Rounding to a microsecond undoes that of the division into days.
    return values.row_by_row(lambda d: (values.floats(d) * _SECONDS["days"]).round(6), days)

"""Evaluates and checks the times and intervals."""

from typing import Any

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Flags, Floats
from jaxaft.design import columns, events
from jaxaft.design.expressions import evaluate_rows
from jaxaft.design.frame import Frame
from jaxaft.design.surv import SurvCall, is_logarithm
from jaxaft.design.times import Times
from jaxaft.errors import NotPositiveError

_Faults = dict[str, tuple[Flags, str]]
_CORRECT = "Correct those times from their source."
_NOT_FINITE = "That comes of an overflow, a division by 0 or a logarithm. Correct the computation."
_AT_ZERO = (
    "An event at time 0 came within the first unit of time: give it half a unit, or make it "
    "left-censored. Drop a row only if it was censored at 0, and so says nothing."
)
_LOGGED = "The model takes the logarithm itself, so write the time as it is."
# The codes of Surv(time, time2, code, type="interval").
_RIGHT, _EXACT, _LEFT, _INTERVAL = range(4)


def unbounded_rows(call: SurvCall, frame: Frame) -> Flags:
    """The intervals that have neither end, and so say nothing."""
    lower, upper = _read_bounds(call, frame)
    return (lower == 0) & (upper == np.inf)


def read_times(call: SurvCall, frame: Frame) -> Times:
    if call.is_interval:
        lower, upper = _read_bounds(call, frame)
        times = Times(lower, lower == upper, upper)
    else:
        time = _positive_times(call.roles["time"], frame)
        times = Times(time, events.read_flags(call, frame))
        if call.type == "left":
            times = Times(time * times.exact, times.exact, time)
    if "entry" in call.roles:
        times = _with_entry(times, call, frame)
    # Right censoring alone has a faster likelihood.
    return times._replace(upper=None) if (times.has_event == times.exact).all() else times


def check_informative(times: Times, call: SurvCall, frame: Frame) -> None:
    if not times.has_event.any():
        raise ValueError(events.describe_absence(call, frame))
    if not (times.lower.any() or times.exact.any()):
        raise ValueError(
            f"Every one of the {frame.rows:,} rows is left-censored, so nothing can be estimated. "
            f"Check the order of the arguments in {frame.names.decode(call.text)}."
        )


def read_numbers(call: SurvCall, frame: Frame) -> Times:
    """The response of a linear model."""
    if set(call.roles) != {"time"}:
        raise ValueError("A linear model's response is a bare column, with no censoring.")
    values = _durations(call.roles["time"], frame)
    faults = {"not finite": (~np.isfinite(values), _NOT_FINITE)}
    _refuse(call.roles["time"], frame, "a number", faults)
    return Times(values, np.ones(frame.rows, bool))


def _positive_times(expression: str, frame: Frame, may_be_zero: Any = False) -> Floats:
    time = _durations(expression, frame)
    faults = {
        "not finite": (~np.isfinite(time), _NOT_FINITE),
        "negative": (time < 0, _CORRECT),
        "zero": ((time == 0) & np.logical_not(may_be_zero), _AT_ZERO),
    }
    _refuse(expression, frame, "positive and finite", faults)
    return time


def _read_bounds(call: SurvCall, frame: Frame) -> tuple[Floats, Floats]:
    if "code" in call.roles:
        first, second = call.roles["time"], call.roles["time2"]
        lower, upper = _read_coded_bounds(call, frame)
    else:
        first, second = call.roles["lower"], call.roles["upper"]
        if "entry" in call.roles:
            _check_no_flag(call, frame)
        lower, upper = _bound(first, frame), _bound(second, frame)
    lower = np.where(np.isnan(lower) | (lower == -np.inf), 0, lower)
    upper = np.where(np.isnan(upper), np.inf, upper)
    negative = f"{_CORRECT} If a number stands for 'no lower bound', make it 0 or empty."
    faults = {"negative": (lower < 0, negative), "infinite": (lower == np.inf, _NOT_FINITE)}
    _refuse(first, frame, "positive and finite", faults)
    not_positive = (
        "An event at time 0 came within the first unit of time, so that unit is its upper bound. "
        "Only if the number stands for 'no event seen', leave the cell empty."
    )
    _refuse(second, frame, "positive", {"zero or negative": (upper <= 0, not_positive)})
    if (backwards := lower > upper).any():
        raise ValueError(
            f"The lower bound {frame.show(first)} is above the upper bound {frame.show(second)} in "
            f"{frame.where(backwards)}. {_CORRECT}"
        )
    return lower, upper


def _bound(expression: str, frame: Frame) -> Floats:
    """An infinite end means censoring, so an overflow must not pass for one."""
    values = _durations(expression, frame)
    if not (frame.names.is_column(expression) or "inf" in expression.lower()):
        given = frame.used_by(expression).values()
        is_open = [np.isinf(column.to_numpy()) for column in given if column.dtype == float]
        overflowed = (values == np.inf) & ~np.any([values < 0, *is_open], axis=0)
        _refuse(expression, frame, "a time or empty", {"infinite": (overflowed, _NOT_FINITE)})
    return values


def _read_coded_bounds(call: SurvCall, frame: Frame) -> tuple[Floats, Floats]:
    code = evaluate_rows(call.roles["code"], frame)
    if (odd := ~pd.Series(code * 1).isin(range(4)).to_numpy()).any():
        raise ValueError(
            f"{frame.show(call.roles['code'])} is {messages.listing(pd.unique(code[odd]))} in "
            f"{frame.where(odd)}. With type='interval' the codes are 0 for right censoring, 1 for "
            "an event, 2 for left censoring and 3 for an interval."
        )
    time = _positive_times(call.roles["time"], frame, may_be_zero=code == _INTERVAL)
    second = _bound(call.roles["time2"], frame)
    if (lacking := (code == _INTERVAL) & np.isnan(second)).any():
        raise ValueError(
            f"{frame.show(call.roles['time2'])} is missing in {frame.where(lacking)}, whose code "
            "is 3, an interval. Give its end, or the code 0 if no event was seen."
        )
    upper = np.select([code == _RIGHT, code == _INTERVAL], [np.inf, second], time)
    return np.where(code == _LEFT, 0, time), upper


def _check_no_flag(call: SurvCall, frame: Frame) -> None:
    """Surv(lower, upper, flag, type='interval2') would take the flag for an upper bound."""
    last = evaluate_rows(call.roles["upper"], frame)
    if last.dtype.kind not in "biuf" or not np.isin(last, range(4)).all():
        return
    is_flag = last.dtype == bool or last.max() <= 1
    if is_flag or (_durations(call.roles["lower"], frame) > last).any():
        first, second, third = (frame.names.decode(r, quoted=True) for r in call.roles.values())
        raise ValueError(
            f"{third!r} looks like an event flag or code, but type='interval2' has none: its three "
            f"arguments are an entry time and two bounds. Write Surv({first}, {second}, "
            f"type='interval2') if the bounds show the censoring, or Surv({first}, {second}, "
            f"{third}, type='interval') if the codes are 0 for right censoring, 1 for an event, 2 "
            "for left censoring and 3 for an interval."
        )


def _with_entry(times: Times, call: SurvCall, frame: Frame) -> Times:
    expression = call.roles["entry"]
    entry = _durations(expression, frame)
    negative = f"{_CORRECT} Only a row that was watched from before time 0 enters at 0."
    faults = {"not finite": (~np.isfinite(entry), _NOT_FINITE), "negative": (entry < 0, negative)}
    _refuse(expression, frame, "finite and not negative", faults)
    exit_time = np.where(times.has_event, times.upper_bounds, times.lower)
    if (late := entry >= exit_time).any():
        raise ValueError(
            f"The entry time {frame.show(expression)} is at or after the exit in "
            f"{frame.where(late)}, so there is no follow-up. Both are measured from the same "
            "origin. Give an event on the day of entry half a unit of follow-up; a row that was "
            "censored on that day says nothing, and can be dropped."
        )
    lower = np.maximum(times.lower, entry)
    return times._replace(lower=lower, entry=entry if entry.any() else None)


def _durations(expression: str, frame: Frame) -> Floats:
    for name, column in frame.used_by(expression).items():
        if "'" not in expression and "as." not in expression:
            columns.check_not_numbers(name, column, frame.labels)
    values = evaluate_rows(expression, frame)
    if pd.api.types.infer_dtype(values).startswith("date"):
        raise ValueError(
            f"{frame.show(expression)} holds dates, but a survival time is a duration. "
            "Subtract the start date, as in Surv(end - start, event)."
        )
    if values.dtype.kind not in "iuf":
        raise ValueError(
            f"{frame.show(expression)} holds {messages.listing(pd.unique(values))}, but a survival "
            "time is a number. In Surv(time, event) the time comes first."
        )
    return values.astype(float)


def _refuse(expression: str, frame: Frame, rule: str, faults: _Faults) -> None:
    for fault, (rows, remedy) in faults.items():
        if rows.any():
            raise (NotPositiveError if rule.startswith("positive") else ValueError)(
                f"{frame.show(expression)} is {fault} in {frame.where(rows)}, but must be {rule}. "
                f"{_LOGGED if 'positive' in rule and is_logarithm(expression) else remedy}"
            )

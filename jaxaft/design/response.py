"""Evaluates and checks the times, event flags and intervals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import core
from jaxaft.core.sampling import Sampling
from jaxaft.design import columns, messages
from jaxaft.design.expressions import Interpreter
from jaxaft.design.frame import Frame
from jaxaft.design.surv import SurvCall

Floats = NDArray[np.float64]


class Times(NamedTuple):
    """Each time is `lower` if it is `exact`, and otherwise lies in (lower, upper]."""

    lower: Floats
    exact: NDArray[np.bool_]
    upper: Floats | None = None
    """None if all censoring is on the right."""
    entry: Floats | None = None
    sampling: Sampling | None = None
    reference: NDArray[np.bool_] | None = None
    """The rows that only show the population's covariates."""

    @property
    def upper_bounds(self) -> Floats:
        return np.where(self.exact, self.lower, np.inf) if self.upper is None else self.upper

    @property
    def has_event(self) -> NDArray[np.bool_]:
        """Whether the event is known to have happened."""
        return self.exact if self.upper is None else self.upper < np.inf

    @property
    def has_density(self) -> NDArray[np.bool_]:
        """Whether the row's term is the density of W."""
        return self.exact & (self.sampling is None or self.sampling.sees_events)

    @property
    def is_capped(self) -> NDArray[np.bool_]:
        """Whether a row tells against a very long fitted time. Under sampling, every row does."""
        return self.has_event | (self.sampling is not None)

    @property
    def nodes(self) -> int:
        """How many values the sampling weight takes per row."""
        return self.sampling.nodes if self.sampling else 1

    @property
    def anchor(self) -> Floats:
        """The lower bound; on a left-censored row, the upper."""
        return (
            self.lower if self.upper is None else np.where(self.lower > 0, self.lower, self.upper)
        )

    def response(self) -> core.Response:
        """Call it under jit: outside, JAX would compile each operation for each length."""
        if self.upper is None:
            y = core.right_censored(self.lower, self.exact, entry=self.entry)
        else:
            y = core.interval_censored(self.lower, self.upper, entry=self.entry)
        return y.sampled(self.sampling, self.reference)


def unbounded_rows(call: SurvCall, frame: Frame) -> NDArray[np.bool_]:
    """The intervals that have neither end, and so say nothing."""
    lower, upper = _read_bounds(call, frame)
    return (lower == 0) & (upper == np.inf)


def read_times(call: SurvCall, frame: Frame) -> Times:
    if "lower" in call.roles:
        lower, upper = _read_bounds(call, frame)
        times = Times(lower, lower == upper, upper)
    else:
        time = _durations(call.roles["time"], frame)
        _refuse(
            call.roles["time"],
            frame,
            "positive and finite",
            {
                "not finite": (~np.isfinite(time), "Censor those rows at their last follow-up."),
                "negative": (time < 0, _CORRECT),
                "zero": (time == 0, _HALF_UNIT),
            },
        )
        times = Times(time, _read_events(call, frame))
        if call.type == "left":
            times = Times(time * times.exact, times.exact, time)
    if "entry" in call.roles:
        times = _with_entry(times, call, frame)
    if not times.has_event.any():
        raise ValueError(_no_events(call, frame))
    if not times.lower.any():
        raise ValueError(
            f"Every one of the {frame.rows:,} rows is left-censored, so nothing can be estimated. "
            f"Check the order of the arguments in {frame.names.decode(call.text)}."
        )
    # Right censoring alone has a faster likelihood.
    return times._replace(upper=None) if (times.has_event == times.exact).all() else times


def read_numbers(call: SurvCall, frame: Frame) -> Times:
    """The response of a linear model."""
    if set(call.roles) != {"time"}:
        raise ValueError("A linear model's response is a bare column, with no censoring.")
    values = _durations(call.roles["time"], frame)
    faults = {"not finite": (~np.isfinite(values), "Correct those values or drop the rows.")}
    _refuse(call.roles["time"], frame, "a number", faults)
    return Times(values, np.ones(frame.rows, bool))


_CORRECT = "Correct those times or drop the rows."
_HALF_UNIT = "Drop those rows, or give them half the smallest recorded unit."


def _read_bounds(call: SurvCall, frame: Frame) -> tuple[Floats, Floats]:
    first, second = call.roles["lower"], call.roles["upper"]
    lower, upper = _durations(first, frame), _durations(second, frame)
    lower = np.where(np.isnan(lower) | (lower == -np.inf), 0, lower)
    upper = np.where(np.isnan(upper), np.inf, upper)
    _refuse(
        first,
        frame,
        "positive and finite",
        {
            "negative": (lower < 0, "Write 0, or leave it empty, for a left-censored time."),
            "infinite": (lower == np.inf, _CORRECT),
        },
    )
    _refuse(
        second,
        frame,
        "positive",
        {
            "zero or negative": (upper <= 0, "Leave it empty for a right-censored time."),
        },
    )
    if (backwards := lower > upper).any():
        raise ValueError(
            f"The lower bound {frame.show(first)} is above the upper bound {frame.show(second)} in "
            f"{frame.where(backwards)}. {_CORRECT}"
        )
    return lower, upper


def _with_entry(times: Times, call: SurvCall, frame: Frame) -> Times:
    expression = call.roles["entry"]
    entry = _durations(expression, frame)
    _refuse(
        expression,
        frame,
        "finite and not negative",
        {
            "not finite": (~np.isfinite(entry), _CORRECT),
            "negative": (entry < 0, "Write 0 for a row that was followed from the start."),
        },
    )
    exit_time = np.where(times.has_event, times.upper_bounds, times.lower)
    if (late := entry >= exit_time).any():
        raise ValueError(
            f"The entry time {frame.show(expression)} is at or after the exit in "
            f"{frame.where(late)}, so there is no follow-up. {_CORRECT}"
        )
    return times._replace(
        lower=np.maximum(times.lower, entry), entry=entry if entry.any() else None
    )


def _durations(expression: str, frame: Frame) -> Floats:
    for name, column in frame.used_by(expression).items():
        if "'" not in expression:
            columns.check_not_numbers(name, column, frame.labels)
    values = _evaluate(expression, frame)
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


def _refuse(expression: str, frame: Frame, rule: str, faults: dict[str, tuple[Any, str]]) -> None:
    for fault, (rows, remedy) in faults.items():
        if rows.any():
            raise ValueError(
                f"{frame.show(expression)} is {fault} in {frame.where(rows)}, but must be {rule}. "
                f"{remedy}"
            )


def _read_events(call: SurvCall, frame: Frame) -> NDArray[np.bool_]:
    if "event" not in call.roles:
        return np.ones(frame.rows, bool)
    expression = call.roles["event"]
    values = _evaluate(expression, frame)
    if values.dtype.kind not in "biuf" or ((values != 0) & (values != 1)).any():
        distinct = np.sort(pd.unique(values))
        odd = ~pd.Series(values).isin([0, 1]).to_numpy()
        fixed = list(call.roles.values())
        fixed[-1] += f" == {messages.listing(distinct[-1:])}"
        fixed += ["type='left'"] * (call.type == "left")
        intervals = " For intervals, add type='interval2'." * (len(distinct) > 5)
        raise ValueError(
            f"{frame.show(expression)} holds {messages.listing(distinct)}, but an event flag is "
            f"0/1 or boolean (see {frame.where(odd)}). Say which value is the event, as in "
            f"Surv({frame.names.decode(', '.join(fixed), quoted=True)}).{intervals}"
        )
    return values.astype(bool)


def _no_events(call: SurvCall, frame: Frame) -> str:
    if "upper" in call.roles:
        return (
            f"There are no events: {frame.show(call.roles['upper'])} is missing or infinite in all "
            f"{frame.rows:,} rows, so nothing can be estimated."
        )
    held = "".join(
        f" {name!r} holds {messages.listing(column.unique())}."
        for name, column in frame.used_by(call.roles["event"]).items()
    )
    return (
        f"There are no events: {frame.show(call.roles['event'])} is false in all {frame.rows:,} "
        f"rows, so nothing can be estimated.{held} Check which value marks the event."
    )


def _evaluate(expression: str, frame: Frame) -> NDArray:
    values = Interpreter(frame.columns, {}, frame.names.decode)(expression)
    return np.broadcast_to(np.asarray(values), frame.rows)

"""Evaluates and checks the times and event flags."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft.design import columns, messages
from jaxaft.design.names import NAMESPACE, Names


def read_times(expression: str, frame: pd.DataFrame, names: Names, labels: pd.Index) -> NDArray:
    shown = names.decode(expression)
    for position in names.positions(expression):
        columns.check_not_numbers(names.columns[position], frame[names.stand_ins[position]], labels)
    values = _evaluate(expression, frame, names)
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "D")
    if pd.api.types.infer_dtype(values).startswith("date"):
        raise ValueError(
            f"{shown!r} holds dates, but a survival time is a duration. "
            "Subtract the start date, as in Surv(end - start, event)."
        )
    if values.dtype.kind not in "iuf":
        raise ValueError(
            f"{shown!r} holds {messages.listing(pd.unique(values))}, but a survival time is a "
            "number. In Surv(time, event) the time comes first."
        )
    time = values.astype(float)
    for bad, what, remedy in (
        (~np.isfinite(time), "not finite", "Censor those rows at their last follow-up."),
        (time < 0, "negative", "Correct those times or drop the rows."),
        (time == 0, "zero", "Drop those rows, or give them half the smallest recorded unit."),
    ):
        if bad.any():
            raise ValueError(
                f"{shown!r} is {what} in {messages.rows(labels[bad])}, but a survival time is "
                f"positive and finite. {remedy}"
            )
    return time


def read_events(
    expression: str | None, time: str, frame: pd.DataFrame, names: Names, labels: pd.Index
) -> NDArray[np.bool_]:
    if expression is None:
        return np.ones(len(frame), bool)
    shown = names.decode(expression)
    values = _evaluate(expression, frame, names)
    if values.dtype.kind not in "biuf" or ((values != 0) & (values != 1)).any():
        distinct = np.sort(pd.unique(values))
        odd = labels[~pd.Series(values).isin([0, 1]).to_numpy()]
        raise ValueError(
            f"{shown!r} holds {messages.listing(distinct)}, but an event flag is 0/1 or boolean "
            f"(see {messages.rows(odd)}). Say which value is the event, as in "
            f"Surv({names.decode(time)}, {shown} == {messages.listing(distinct[-1:])})."
        )
    if not values.any():
        held = "".join(
            f" {names.columns[position]!r} holds "
            f"{messages.listing(frame[names.stand_ins[position]].unique())}."
            for position in names.positions(expression)
        )
        raise ValueError(
            f"There are no events: {shown!r} is false in all {len(values):,} rows, so nothing "
            f"can be estimated.{held} Check which value marks the event."
        )
    return values.astype(bool)


def _evaluate(expression: str, frame: pd.DataFrame, names: Names) -> NDArray:
    used = [names.stand_ins[position] for position in names.positions(expression)]
    try:
        with np.errstate(all="ignore"):
            values = eval(expression, NAMESPACE | {name: frame[name] for name in used})
        return np.broadcast_to(np.asarray(values), len(frame))
    except Exception as error:
        raise ValueError(
            f"{names.decode(expression)!r} in the response cannot be evaluated: "
            f"{names.decode(str(error))}"
        ) from error

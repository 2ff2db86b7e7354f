"""Reads an event flag. Where the codes are ambiguous, it guesses none."""

from typing import Any

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Flags
from jaxaft.design.expressions import evaluate_rows
from jaxaft.design.frame import Frame
from jaxaft.design.language import parsing, syntax
from jaxaft.design.surv import SurvCall

# Words that name the event whatever the column is called. "Yes" could answer "censored?".
_EVENT_WORDS = {"dead", "died", "death", "deceased", "event", "failed", "failure", "relapse"}
# More different values than this are times, not codes.
_MOST_CODES = 10


def read_flags(call: SurvCall, frame: Frame) -> Flags:
    if "event" not in call.roles:
        return np.ones(frame.rows, bool)
    values = evaluate_rows(call.roles["event"], frame)
    if values.dtype.kind in "biuf" and ((values == 0) | (values == 1)).all():
        return values.astype(bool)
    distinct = pd.Series(values).drop_duplicates().sort_values().tolist()
    odd = ~pd.Series(values).isin([0, 1]).to_numpy()
    raise ValueError(
        f"{frame.show(call.roles['event'])} holds {messages.listing(distinct)}, but an event flag "
        f"is 0/1 or boolean (see {frame.where(odd)}). {_remedy(call, frame, distinct)}"
    )


def describe_absence(call: SurvCall, frame: Frame) -> str:
    if "upper" in call.roles:
        return (
            f"There are no events: {frame.show(call.roles['upper'])} is missing or infinite in all "
            f"{frame.rows:,} rows, so nothing can be estimated."
        )
    flag = call.roles.get("event") or call.roles["code"]
    held = "".join(
        f" {name!r} holds {messages.listing(column.unique())}."
        for name, column in frame.used_by(flag).items()
    )
    return (
        f"There are no events: {frame.show(flag)} is false in all {frame.rows:,} rows, so nothing "
        f"can be estimated.{held} Check which value marks the event."
    )


def _remedy(call: SurvCall, frame: Frame, distinct: list[Any]) -> str:
    if len(distinct) > _MOST_CODES and not isinstance(distinct[0], str):
        return (
            "If it is the time of exit, write Surv(entry, time, event). If it is the upper end of "
            "an interval, add type='interval2'."
        )
    *times, flag = call.roles.values()
    test = syntax.Binary("==", parsing.parse_expression(flag), _event_code(distinct))
    arguments = [*times, syntax.write(test), *(["type='left'"] if call.type == "left" else [])]
    example = f"as in Surv({frame.names.decode(', '.join(arguments), quoted=True)})."
    if len(distinct) < 3:
        return f"Look up which value is the event, and say so, {example}"
    return (
        f"Look up which code is the event that you study, and say so, {example} Any other kind of "
        "event then counts as censored. The model is one of that cause's hazard, and 1 - S is no "
        "risk: it overstates the chance of the event where others compete with it."
    )


def _event_code(distinct: list[Any]) -> syntax.Node:
    """Only where R's own 1/2 coding, or the words themselves, leave no doubt."""
    named = [value for value in distinct if str(value).strip().lower() in _EVENT_WORDS]
    if distinct == [1, 2]:
        return syntax.Literal(2)
    is_evident = len(distinct) == 2 and len(named) == 1
    return syntax.Literal(named[0]) if is_evident else syntax.Name("...")

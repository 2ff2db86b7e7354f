"""Drops the incomplete rows, once, and reads the columns that a formula uses from the others."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Flags
from jaxaft.design import columns, gaps
from jaxaft.design.expressions import Interpreter
from jaxaft.design.formula import ParsedFormula
from jaxaft.design.frame import Frame
from jaxaft.design.response import unbounded_rows
from jaxaft.design.source import Source
from jaxaft.design.tables import Table
from jaxaft.design.weighting import Weighting
from jaxaft.errors import DataWarning


def complete_rows(
    parsed: ParsedFormula, table: Table, extras: dict[str, pd.Series], weighting: Weighting
) -> tuple[Frame, Flags, list[str]]:
    """The rows that have some weight and no missing value, which rows those are, and notes."""
    names, counted, response = parsed.names, weighting.given != 0, parsed.response
    source = Source.of(table, names, " ".join([response.text, *parsed.expressions]))
    bounds = {name for name in response.may_be_missing if name not in " ".join(parsed.expressions)}
    needed, lenient = gaps.split([*response.roles.values(), *parsed.expressions], names)
    # A missing status is no evidence that a row was censored, though R's %in% would make it so.
    needed |= {name for name in source.missing if f"{name} %in%" in response.text}
    missing = {names.decode(n): source.missing[n] for n in source.missing if n in needed - bounds}
    missing |= {name: columns.is_missing(column) for name, column in extras.items()}

    def read() -> tuple[Frame, Flags]:
        complete = ~np.any([~counted, *missing.values()], axis=0)
        if not complete.any():
            raise ValueError(
                f"Each of the {counted.sum():,} rows has a missing value, in "
                f"{_by_column(missing, counted)}. Leave the emptiest columns out of the formula."
            )
        others = partial(_rows_to_learn_from, source, weighting, complete)
        return replace(source.read(complete, bounds), source=others, is_fitted=True), complete

    def among(complete: Flags, rows: Flags) -> Flags:
        cells = complete.copy()
        cells[complete] = rows
        return cells

    frame, complete = read()
    if frame.gaps and (lacking := Interpreter(frame, {}).lacking(lenient)).any():
        missing |= {names.decode(n): among(complete, lacking & frame.gaps[n]) for n in frame.gaps}
        frame, complete = read()
    if response.is_interval and (neither := unbounded_rows(response, frame)).any():
        missing["both ends of the interval"] = among(complete, neither)
        frame, complete = read()

    notes = []
    if dropped := counted.sum() - frame.rows:
        notes.append(
            f"Dropped {dropped:,} of {counted.sum():,} rows with missing values in "
            f"{_by_column(missing, counted)}."
        )
        messages.warn(notes[0], DataWarning)
    if not counted.all():
        notes.append(f"Left out {messages.count((~counted).sum(), 'row')} of weight 0.")
    temporal = [name for name, column in source.columns.items() if columns.is_temporal(column)]
    if temporal:
        shown = messages.listing([*map(names.decode, temporal)])
        notes.append(f"Durations from {shown} are in days.")
    return frame, complete, notes


def _by_column(missing: dict[str, Flags], counted: Flags) -> str:
    counts = {name: (cells & counted).sum() for name, cells in missing.items()}
    return messages.join([f"{name} ({n:,})" for name, n in counts.items() if n], most=100)


def _rows_to_learn_from(
    source: Source, weighting: Weighting, complete: Flags, call: str, from_all_rows: bool
) -> Frame | None:
    """See `Frame.source`. A row with a frequency weight counts that many times."""
    rows = weighting.given != 0 if from_all_rows else complete
    repeats = weighting.repeats(rows)
    if repeats is None and not source.missing and (rows == complete).all():
        return None
    used = {name: column for name, column in source.columns.items() if name in call}
    frame = replace(replace(source, columns=used).read(rows, finite=False), is_fitted=True)
    return frame if repeats is None else frame.take(np.repeat(np.arange(frame.rows), repeats))

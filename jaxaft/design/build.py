"""From a frame and a formula to checked arrays."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft.design import columns, messages
from jaxaft.design.formula import parse, parse_terms
from jaxaft.design.names import Names
from jaxaft.design.response import read_events, read_times
from jaxaft.design.terms import INTERCEPT, Term, build_matrix

Data = pd.DataFrame | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Design:
    """The complete rows of a data set, as arrays that share no memory with the caller's frame."""

    formula: str
    x: NDArray[np.float64]
    time: NDArray[np.float64]
    event: NDArray[np.bool_]
    columns: tuple[str, ...]
    terms: tuple[Term, ...]
    complete: NDArray[np.bool_]
    """Which of the caller's rows these are."""
    notes: tuple[str, ...]
    """What reports should say of how the data were read."""
    response: str
    names: Names
    frame: pd.DataFrame
    """The columns that the formula uses, under their stand-ins."""
    labels: pd.Index

    @property
    def has_intercept(self) -> bool:
        return self.columns[:1] == (INTERCEPT,)

    def find_term(self, text: str) -> int:
        """The position of a term, given as reports name it or as a formula would."""
        known = [term.name for term in self.terms]
        if text in known:
            return known.index(text)
        try:
            _, parsed = parse_terms(self.names.encode(text), self.names, dot=[])
            factors = {factor.expr for factor in parsed.factors}
            return [term.factors == factors for term in self.terms].index(True)
        except ValueError:
            raise ValueError(
                f"{text!r} is not a term of the formula. {messages.suggestion(text, known)}"
            ) from None

    def describe(self, rows: NDArray[np.bool_]) -> str:
        """'where arm is 'C'' if whole levels make up these rows, or else 'in rows 3 and 8'."""
        levels, left = [], rows.copy()
        for term in self.terms:
            used = [self.names.stand_ins[i] for i in self.names.positions(" ".join(term.factors))]
            if not used or not (term.categorical or (self.frame[used].nunique() <= 2).all()):
                continue
            for values, group in self.frame.groupby(used, observed=True):
                if rows[group.index].all() and left[group.index].any():
                    left[group.index] = False
                    levels.append(
                        " and ".join(
                            f"{self.names.decode(column)} is {messages.listing([value])}"
                            for column, value in zip(used, values, strict=True)
                        )
                    )
        places = [f"where {level}" for level in levels]
        return " or ".join(places + [f"in {messages.rows(self.labels[left])}"] * int(left.any()))

    def subset(self, positions: set[int]) -> Self:
        """The intercept and some of the terms, on the same rows."""
        for kept_term in (self.terms[position] for position in positions):
            for position, term in enumerate(self.terms):
                if term.factors < kept_term.factors and position not in positions:
                    raise ValueError(f"{kept_term.name!r} needs its margin {term.name!r} too.")
        kept, terms = [0], []
        for term in (self.terms[position] for position in sorted(positions)):
            moved = range(len(kept), len(kept) + len(term.columns))
            terms.append(replace(term, columns=tuple(moved)))
            kept += term.columns
        return replace(
            self,
            formula=f"{self.response} ~ {' + '.join(term.name for term in terms) or '1'}",
            x=self.x[:, kept],
            columns=tuple(self.columns[column] for column in kept),
            terms=tuple(terms),
        )


def build_design(formula: str, data: Data) -> Design:
    """Check the data and build the arrays. Incomplete rows are dropped once, with a warning."""
    if not isinstance(data, pd.DataFrame | Mapping):
        raise TypeError(
            "The data come second, as a pandas DataFrame or a dict of columns, "
            f"not {type(data).__name__}."
        )
    data = data if isinstance(data, pd.DataFrame) else pd.DataFrame(dict(data))
    names = Names(list(data.columns))
    parsed = parse(formula, names)
    used = names.positions(" ".join([parsed.response, *parsed.factors]))
    given = _pick_columns(data, names, used)

    missing = {name: columns.is_missing(column) for name, column in given.items()}
    complete = ~np.any([np.zeros(len(data), bool), *missing.values()], axis=0)
    notes = _notes_on_missing(missing, complete)
    if notes:
        given = {name: column[complete] for name, column in given.items()}
    labels = data.index[complete]
    frame = pd.DataFrame(
        {
            names.stand_ins[position]: columns.plain(name, column, labels)
            for position, (name, column) in zip(used, given.items(), strict=True)
        },
        index=pd.RangeIndex(len(labels)),
    )

    time = read_times(parsed.time, frame, names, labels)
    event = read_events(parsed.event, parsed.time, frame, names, labels)
    x, column_names, terms = build_matrix(parsed, frame, names, labels)
    for note in notes:
        warnings.warn(note, messages.DataWarning, stacklevel=3)
    if durations := [name for name, column in given.items() if columns.is_temporal(column)]:
        notes.append(f"Durations from {messages.listing(durations)} are in days.")
    response = names.decode(f"Surv({parsed.time}, {parsed.event})" if parsed.event else parsed.time)
    return Design(
        formula=formula,
        x=x,
        time=time,
        event=event,
        columns=column_names,
        terms=terms,
        complete=complete,
        notes=tuple(notes),
        response=response,
        names=names,
        frame=frame,
        labels=labels,
    )


def _pick_columns(data: pd.DataFrame, names: Names, used: list[int]) -> dict[str, pd.Series]:
    wanted = {names.columns[position]: data.columns[position] for position in used}
    if repeated := [name for name in wanted if names.columns.count(name) > 1]:
        raise ValueError(
            f"The data have more than one column named {messages.listing(repeated)}. Rename them."
        )
    return {name: data[key] for name, key in wanted.items()}


def _notes_on_missing(missing: dict[str, NDArray], complete: NDArray) -> list[str]:
    if len(complete) == 0:
        raise ValueError("The data have no rows.")
    if complete.all():
        return []
    by_column = messages.join(
        [f"{name} ({cells.sum():,})" for name, cells in missing.items() if cells.any()], most=100
    )
    if not complete.any():
        raise ValueError(
            f"Each of the {len(complete):,} rows has a missing value, in {by_column}. "
            "Leave the emptiest columns out of the formula."
        )
    dropped = len(complete) - complete.sum()
    return [f"Dropped {dropped:,} of {len(complete):,} rows with missing values in {by_column}."]

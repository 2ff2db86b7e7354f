"""Turns the right-hand side into a matrix whose columns belong to named terms."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.materializers import PandasMaterializer
from numpy.typing import NDArray

from jaxaft.design import columns, messages
from jaxaft.design.formula import ParsedFormula
from jaxaft.design.names import Names

INTERCEPT = "Intercept"
_READS_TEXT_ON_PURPOSE = re.compile(r"""\bC\(|\bastype\(|['"]""")


@dataclass(frozen=True)
class Term:
    """Columns that enter or leave a model together."""

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]
    categorical: frozenset[str]
    """Those of `factors` that have levels."""


def build_matrix(
    formula: ParsedFormula, frame: pd.DataFrame, names: Names, labels: pd.Index
) -> tuple[NDArray[np.float64], tuple[str, ...], tuple[Term, ...]]:
    """The design matrix, its column names, and its terms other than the intercept."""
    for factor in formula.factors:
        _check_factor(factor, frame, names, labels)
    matrix = _materialise(formula, frame, names)
    values = np.asarray(matrix, dtype=float)
    spec = matrix.model_spec

    sources: list[int | None] = []
    column_names: list[str] = []
    terms = []
    for term, _, coded in spec.structure:
        factors = frozenset(factor.expr for factor in term.factors)
        name = ":".join(_label(factor.expr, names) for factor in term.factors)
        first = len(sources)
        # A factor with one level has no contrast. A column of zeros shows it as aliased.
        sources += spec.term_indices[term] or [None]
        if factors == {"1"}:
            column_names.append(INTERCEPT)
            continue
        column_names += [_label(column, names) for column in coded] or [name]
        with_levels = frozenset(f for f in factors if _has_levels(spec.encoder_state.get(f)))
        terms.append(Term(name, tuple(range(first, len(sources))), factors, with_levels))
    if not sources:
        raise ValueError("The formula has no terms and no intercept. Write '~ 1' for the latter.")
    if None in sources:
        padded = np.column_stack([values, np.zeros(len(frame))])
        values = padded[:, [-1 if source is None else source for source in sources]]

    if not np.isfinite(values).all():
        for term in terms:
            if (bad := ~np.isfinite(values[:, term.columns]).all(axis=1)).any():
                raise ValueError(
                    f"The term {term.name!r} is not finite in {messages.rows(labels[bad])}, as "
                    "when a logarithm meets 0 or a negative. Change the term or drop the rows."
                )
    return values, tuple(column_names), tuple(terms)


def _label(text: str, names: Names) -> str:
    label = names.decode(text)
    return f"`{label}`" if label == INTERCEPT else label


def _has_levels(encoder_state: Any) -> bool:
    return encoder_state is not None and "categories" in encoder_state[1]


def _check_factor(factor: str, frame: pd.DataFrame, names: Names, labels: pd.Index) -> None:
    if names.is_column(factor):
        columns.check_covariate(names.decode(factor), frame[factor], labels)
    elif not _READS_TEXT_ON_PURPOSE.search(factor):
        for position in names.positions(factor):
            column = frame[names.stand_ins[position]]
            columns.check_not_numbers(names.columns[position], column, labels)


def _materialise(formula: ParsedFormula, frame: pd.DataFrame, names: Names) -> Any:
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # Formulaic would code a value outside C(x, levels=...) as the reference level.
            warnings.simplefilter("error", DataMismatchWarning)
            return PandasMaterializer(frame).get_model_matrix(
                formula.terms, output="numpy", na_action="ignore"
            )
    except (FormulaicError, DataMismatchWarning, TypeError, ValueError) as error:
        raise ValueError(f"The terms cannot be built: {names.decode(str(error))}") from error

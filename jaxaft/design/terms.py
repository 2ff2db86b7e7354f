"""Turns a right-hand side into a matrix whose columns belong to named terms."""

import re
import warnings
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import FactorValues, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser import types
from numpy.typing import NDArray

from jaxaft.design import columns, messages
from jaxaft.design.expressions import Interpreter
from jaxaft.design.formula import CONSTANT, Terms
from jaxaft.design.frame import Frame

INTERCEPT = "Intercept"
_READS_TEXT_ON_PURPOSE = re.compile(r"""\b(C|astype|strata)\(|['"]""")
Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Term:
    """Columns that enter or leave a model together."""

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]
    categorical: frozenset[str]
    """Those of `factors` that have levels."""


@dataclass(frozen=True, eq=False)
class Coding:
    """How rows become a matrix. It is plain data, so that it can be saved."""

    formula: Terms
    widths: tuple[int, ...]
    columns: tuple[str, ...]
    term_names: tuple[str, ...]
    levels: dict[str, list[Any]]
    """By factor, for those that have levels."""
    memory: dict[str, Any]
    """The means, knots and so on that were taken from the fitted data."""

    @classmethod
    def learn(
        cls, formula: Terms, frame: Frame, repeats: NDArray | None = None
    ) -> tuple[Self, Matrix]:
        """The coding and the matrix. Means and knots count each row `repeats` times."""
        memory: dict[str, Any] = {}
        for factor in _factors(formula):
            _check_text(factor, frame, is_new=False)
        values = _evaluate(formula, frame, memory)
        if memory and repeats is not None:
            memory = {}
            _evaluate(formula, frame.take(np.repeat(np.arange(frame.rows), repeats)), memory)
            values = _evaluate(formula, frame, memory)
        matrix, names, levels = _assemble(formula, values, frame)
        term_names = tuple(_label(term, frame) for term in formula)
        flat = tuple(name for term in names for name in term)
        return cls(formula, tuple(map(len, names)), flat, term_names, levels, memory), matrix

    def apply(self, frame: Frame) -> Matrix:
        """The matrix for other rows."""
        for factor in _factors(self.formula):
            if factor not in self.levels:
                _check_text(factor, frame, is_new=True)
        values = _evaluate(self.formula, frame, deepcopy(self.memory))
        for factor, value in values.items():
            if factor in self.levels:
                values[factor] = _with_levels(factor, value, self.levels[factor], frame)
            elif isinstance(value, pd.Series) and value.dtype.kind not in "biuf":
                raise ValueError(
                    f"{frame.show(factor)} held numbers when the model was fitted, but now holds "
                    f"{messages.listing(value.unique())}. Convert it with pd.to_numeric."
                )
        matrix, names, _ = _assemble(self.formula, values, frame)
        if tuple(map(len, names)) != self.widths:
            raise ValueError("The new data give other columns than those that were fitted.")
        return matrix

    @property
    def terms(self) -> tuple[Term, ...]:
        """All but the intercept."""
        stops = np.cumsum(self.widths).tolist()
        return tuple(
            Term(
                name,
                tuple(range(stop - width, stop)),
                frozenset(term),
                frozenset(term) & frozenset(self.levels),
            )
            for term, name, width, stop in zip(
                self.formula, self.term_names, self.widths, stops, strict=True
            )
            if term != CONSTANT
        )

    def subset(self, terms: list[Term]) -> tuple[Self, list[int]]:
        """The intercept and these terms; and the columns that they take."""
        kept = [0, *(column for term in terms for column in term.columns)]
        places = [0, *(self.term_names.index(term.name) for term in terms)]
        parts: dict[str, Any] = {
            name: tuple(getattr(self, name)[place] for place in places)
            for name in ("formula", "widths", "term_names")
        }
        return replace(self, columns=tuple(self.columns[i] for i in kept), **parts), kept


def _factors(formula: Terms) -> list[str]:
    return list(
        dict.fromkeys(factor for term in formula for factor in term if (factor,) != CONSTANT)
    )


def _label(factors: tuple[str, ...], frame: Frame) -> str:
    label = frame.names.decode(":".join(factors))
    return INTERCEPT if factors == CONSTANT else f"`{label}`" if label == INTERCEPT else label


def _is_plain_number(factor: str, frame: Frame) -> bool:
    return factor in frame.columns and frame.columns[factor].dtype.kind in "biuf"


def _is_plain_factor(factor: str, frame: Frame) -> bool:
    """Whether it is a column, bare or in C(). A term that is computed could have missing levels."""
    return frame.names.is_column(factor[2:-1] if factor.startswith("C(") else factor)


def _check_text(factor: str, frame: Frame, *, is_new: bool) -> None:
    check = columns.check_not_numbers
    if frame.names.is_column(factor):
        if _is_plain_number(factor, frame):
            return
        check = check if is_new else columns.check_covariate
    if not _READS_TEXT_ON_PURPOSE.search(factor):
        for name, column in frame.used_by(factor).items():
            check(name, column, frame.labels)


def _evaluate(formula: Terms, frame: Frame, memory: dict[str, Any]) -> dict[str, Any]:
    evaluate, values = Interpreter(frame.columns, memory, frame.names.decode), {}
    for factor in _factors(formula):
        value = frame.columns[factor] if _is_plain_number(factor, frame) else evaluate(factor)
        if not (_is_plain_number(factor, frame) or isinstance(value, FactorValues | pd.Series)):
            if np.shape(value) not in ((), (frame.rows,)):
                raise ValueError(f"The term {frame.show(factor)} does not give a value per row.")
            value = pd.Series(value, pd.RangeIndex(frame.rows))
        values[factor] = value
    return values


def _with_levels(factor: str, value: Any, levels: list[Any], frame: Frame) -> Any:
    is_wrapped = isinstance(value, FactorValues)
    raw = value.__wrapped__ if is_wrapped else value
    coded = pd.Series(columns.with_levels(frame.show(factor), raw, levels, frame.labels))
    return FactorValues(coded, metadata=value.__formulaic_metadata__) if is_wrapped else coded


def _assemble(
    formula: Terms, values: dict[str, Any], frame: Frame
) -> tuple[Matrix, list[list[str]], dict[str, list[Any]]]:
    """The matrix, each term's column names, and each factor's levels."""
    uses = Counter(factor for term in formula for factor in term)
    blocks: dict[tuple[str, ...], dict[str, Any]] = {CONSTANT: {"1": 1.0}}
    levels: dict[str, list[Any]] = {}
    # Formulaic takes longer than a small fit, so it is spared the terms that need no thought.
    for factor, value in values.items():
        if uses[factor] > 1 or (factor,) not in formula:
            continue
        if type(value) in (np.ndarray, pd.Series) and value.dtype.kind in "biuf":
            blocks[factor,] = {factor: np.asarray(value)}
        elif CONSTANT in formula and _is_plain_factor(factor, frame):
            blocks[factor,], levels[factor] = _dummies(factor, value)
    if rest := [term for term in formula if term not in blocks]:
        coded, more = _encode([CONSTANT] * (CONSTANT in formula) + rest, values, frame)
        blocks, levels = blocks | coded, levels | more

    # A factor with one level has no contrast. A column of zeros shows it as aliased.
    by_term = [blocks[term] or {":".join(term): 0.0} for term in formula]
    matrix = np.empty((frame.rows, sum(map(len, by_term))), order="F")
    places = iter(matrix.T)
    for term, block in zip(formula, by_term, strict=True):
        for column, place in zip(block.values(), places, strict=False):
            place[:] = column
            is_checked = len(term) == 1 and (term == CONSTANT or frame.names.is_column(term[0]))
            if not is_checked and (bad := ~np.isfinite(place)).any():
                raise ValueError(
                    f"The term {_label(term, frame)!r} is not finite in {frame.where(bad)}, as "
                    "when a logarithm meets 0 or a negative. Change the term or drop the rows."
                )
    return matrix, [[_label((name,), frame) for name in block] for block in by_term], levels


def _dummies(factor: str, value: Any) -> tuple[dict[str, Any], list[Any]]:
    """A column for each level but the first, named as formulaic would; and the levels."""
    coded = pd.Categorical(value.__wrapped__ if isinstance(value, FactorValues) else value)
    levels = coded.categories.tolist()
    return {f"{factor}[T.{v}]": coded.codes == i for i, v in enumerate(levels) if i}, levels


def _encode(
    formula: list[tuple[str, ...]], values: dict[str, Any], frame: Frame
) -> tuple[dict[tuple[str, ...], dict[str, Any]], dict[str, list[Any]]]:
    """Contrasts and interactions, by formulaic. It only looks values up, and evaluates nothing."""
    terms = [
        types.Term(
            types.Factor(f, eval_method="lookup" if f in values else "literal") for f in term
        )
        for term in formula
    ]
    materializer = PandasMaterializer(pd.DataFrame(index=range(frame.rows)), context=values)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # Formulaic would code a value outside C(x, levels=...) as the reference level.
            warnings.simplefilter("error", DataMismatchWarning)
            matrix = materializer.get_model_matrix(
                SimpleFormula(terms, _ordering="none"), output="pandas", na_action="ignore"
            )
    except (FormulaicError, DataMismatchWarning, TypeError, ValueError) as error:
        raise ValueError(f"The terms cannot be built: {frame.names.decode(str(error))}") from error
    spec = matrix.model_spec
    blocks = {
        term: {name: matrix[name].to_numpy(float) for name in coded.columns}
        for term, coded in zip(formula, spec.structure, strict=True)
        if term != CONSTANT
    }
    levels = {
        factor: pd.Index(state["categories"]).tolist()
        for factor, (_, state) in spec.encoder_state.items()
        if "categories" in state
    }
    return blocks, levels

"""Turns a right-hand side into a matrix whose columns belong to named terms."""

import math
import re
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from jaxaft.arrays import Flags, Floats
from jaxaft.design import columns, interactions, limits, variables
from jaxaft.design.expressions import Interpreter
from jaxaft.design.frame import Frame
from jaxaft.design.variables import Levels, Variable
from jaxaft.design.wilkinson import CONSTANT, Terms

INTERCEPT = "Intercept"
_READS_TEXT_ON_PURPOSE = re.compile(
    r"""\b(C|astype|strata|factor|ordered|relevel|interaction|numeric|integer|Date)\(|['"]"""
)
Matrix = Floats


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
    def learn(cls, formula: Terms, frame: Frame, *, is_offset: bool = False) -> tuple[Self, Matrix]:
        """The coding and the matrix."""
        memory: dict[str, Any] = {}
        evaluate, found = Interpreter(frame, memory), {}
        for factor in _factors(formula):
            _check_text(factor, frame, is_new=False)
            value = frame.columns[factor] if _is_plain_number(factor, frame) else evaluate(factor)
            found[factor] = variables.learn(factor, value, frame, is_logical_a_factor=not is_offset)
        levels = {f: list(value.levels) for f, value in found.items() if isinstance(value, Levels)}
        plan, widths = _plan(formula, found)
        term_names = tuple(_label(term, frame) for term in formula)
        _check_size(widths, term_names, frame)
        _check_margins(formula, levels, frame)
        matrix, names = _assemble(formula, plan, found, sum(widths), frame)
        return cls(formula, widths, names, term_names, levels, memory), matrix

    def apply(self, frame: Frame) -> Matrix:
        """The matrix for other rows."""
        evaluate, found = self._interpreter(frame), {}
        for factor in self.factors:
            if factor not in self.levels:
                _check_text(factor, frame, is_new=True)
            value = frame.columns[factor] if _is_plain_number(factor, frame) else evaluate(factor)
            found[factor] = variables.apply(factor, value, frame, self.levels.get(factor))
        plan, widths = _plan(self.formula, found)
        if widths != self.widths:
            raise ValueError("The new data give other columns than those that were fitted.")
        return _assemble(self.formula, plan, found, sum(widths), frame)[0]

    def lacking(self, frame: Frame) -> Flags:
        """The rows in which a missing cell leaves some term without a value."""
        return self._interpreter(frame).lacking(self.factors)

    def _interpreter(self, frame: Frame) -> Interpreter:
        # A basis that an earlier release fitted may be past today's limit.
        widest = max(limits.MAX_BASIS, max(self.widths) + 1)
        return Interpreter(frame, deepcopy(self.memory), widest)

    @property
    def factors(self) -> list[str]:
        return _factors(self.formula)

    @property
    def terms(self) -> tuple[Term, ...]:
        """All but the intercept."""
        stops = np.cumsum(self.widths).tolist()
        parts = zip(map(frozenset, self.formula), self.term_names, self.widths, stops, strict=True)
        return tuple(
            Term(name, tuple(range(stop - width, stop)), factors, factors.intersection(self.levels))
            for factors, name, width, stop in parts
            if factors != frozenset(CONSTANT)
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
    factors = (factor for term in formula for factor in term if (factor,) != CONSTANT)
    return list(dict.fromkeys(factors))


def _label(factors: tuple[str, ...], frame: Frame) -> str:
    if factors == CONSTANT:
        return INTERCEPT
    return _unlike_intercept(frame.names.decode(":".join(factors)))


def _unlike_intercept(label: str) -> str:
    return f"`{label}`" if label == INTERCEPT else label


def _is_plain_number(factor: str, frame: Frame) -> bool:
    return factor in frame.columns and frame.columns[factor].dtype.kind in "biuf"


def _check_text(factor: str, frame: Frame, *, is_new: bool) -> None:
    check = columns.check_not_numbers
    if frame.names.is_column(factor):
        if _is_plain_number(factor, frame):
            return
        check = check if is_new else columns.check_covariate
    if not _READS_TEXT_ON_PURPOSE.search(factor):
        for name, column in frame.used_by(factor).items():
            check(name, column, frame.labels)


def _plan(
    formula: Terms, found: dict[str, Variable]
) -> tuple[list[list[interactions.Block]], tuple[int, ...]]:
    """Each term's blocks and its width, before any column is made."""
    plan = interactions.plan_blocks(formula, {f for f in found if found[f].spans_intercept})
    widths = (
        sum(math.prod(found[f].width(has_contrasts) for f, has_contrasts in b) for b in blocks)
        for blocks in plan
    )
    # A factor with one level has no contrast. A column of zeros shows it as aliased.
    return plan, tuple(max(width, 1) for width in widths)


def _check_size(widths: tuple[int, ...], term_names: tuple[str, ...], frame: Frame) -> None:
    most = limits.most_columns(len(frame.names.columns))
    widest = f"{term_names[np.argmax(widths)]!r} alone has {max(widths):,}"
    if sum(widths) > most:
        raise ValueError(
            f"The formula gives {sum(widths):,} columns, past the limit of {most:,}; {widest}. If "
            "its levels are groups of dependent rows, cluster() allows for them with no columns."
        )
    if sum(widths) * frame.rows > limits.MAX_CELLS:
        raise ValueError(
            f"The formula gives {sum(widths):,} columns of {frame.rows:,} rows, past the limit of "
            f"{limits.MAX_CELLS:,} numbers; {widest}. Merge equal rows with weights=."
        )


def _check_margins(formula: Terms, levels: dict[str, list[Any]], frame: Frame) -> None:
    if all(len(term) == 1 for term in formula):
        return
    if lacking := interactions.missing_margin(formula, levels):
        term = formula[lacking[0]]
        margin = _label(tuple(f for f in term if f in lacking[1]) or CONSTANT, frame)
        raise ValueError(
            f"The interaction {_label(term, frame)!r} lacks its margin {margin!r}. R would then "
            "leave out some of its columns, by the order of the terms and levels. Add the margin."
        )


def _assemble(
    formula: Terms,
    plan: list[list[interactions.Block]],
    found: dict[str, Variable],
    width: int,
    frame: Frame,
) -> tuple[Matrix, tuple[str, ...]]:
    """The matrix and its columns' names. In a block, the first factor's columns change fastest."""
    matrix = np.empty((frame.rows, width), order="F")
    names: list[str] = []
    for term, blocks in zip(formula, plan, strict=True):
        first = len(names)
        for block in blocks:
            for parts in product(*(_columns(*part, found, frame) for part in reversed(block))):
                place = matrix[:, len(names)]
                place[:] = parts[-1][1]() if parts else 1
                with np.errstate(all="ignore"):
                    for _, make in parts[-2::-1]:
                        place *= make()
                name = _unlike_intercept(":".join(name for name, _ in reversed(parts)))
                names.append(name if parts else INTERCEPT)
        if len(names) == first:
            matrix[:, first] = 0
            names.append(_label(term, frame))
        if len(term) > 1 or not (term == CONSTANT or frame.names.is_column(term[0])):
            _check_finite(matrix[:, first : len(names)], term, frame)
    return matrix, tuple(names)


def _columns(
    factor: str, has_contrasts: bool, found: dict[str, Variable], frame: Frame
) -> list[variables.Column]:
    try:
        made = found[factor].columns(has_contrasts)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The contrasts of {frame.show(factor)} cannot be built: {error}"
        ) from None
    name = frame.names.decode(factor)
    return [(name + suffix, make) for suffix, make in made]


def _check_finite(columns: Matrix, term: tuple[str, ...], frame: Frame) -> None:
    if not np.isfinite([columns.min(), columns.max()]).all():
        raise ValueError(
            f"The term {_label(term, frame)!r} is not finite in "
            f"{frame.where(~np.isfinite(columns.sum(axis=1)))}, as when a logarithm meets 0 or a "
            "power overflows. Correct the values if they are wrong, or change the term."
        )

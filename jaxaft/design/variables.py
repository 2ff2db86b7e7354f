"""An evaluated factor of a term, as columns that are made one at a time to spare memory."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.design import columns
from jaxaft.design.frame import Frame
from jaxaft.design.language import factors
from jaxaft.design.language.bases import Basis

Column = tuple[str, Callable[[], NDArray]]
"""What follows the factor in the column's name, and how to make its values."""
LOGICAL = [False, True]
_TAKE_A_BASE = "contr.treatment", "contr.SAS"


class Numbers(NamedTuple):
    values: NDArray
    spans_intercept: bool = False

    def width(self, has_contrasts: bool) -> int:
        return 1

    def columns(self, has_contrasts: bool) -> list[Column]:
        return [("", lambda: self.values)]


class Columns(NamedTuple):
    """A spline or polynomial."""

    matrix: Floats
    spans_intercept: bool

    def width(self, has_contrasts: bool) -> int:
        return self.matrix.shape[1] - has_contrasts

    def columns(self, has_contrasts: bool) -> list[Column]:
        first, places = int(not self.spans_intercept), range(has_contrasts, self.matrix.shape[1])
        return [(f"[{first + i}]", self.matrix[:, i].view) for i in places]


class Levels(NamedTuple):
    codes: NDArray
    levels: list[Any]
    contrast: factors.Contrast | None = None
    spans_intercept: bool = True
    is_logical: bool = False
    """Its one contrast then has the term's own name."""

    def width(self, has_contrasts: bool) -> int:
        if self._is_custom:
            return len(self.columns(has_contrasts))
        return len(self.levels) - has_contrasts

    def columns(self, has_contrasts: bool) -> list[Column]:
        if self.contrast and len(self.levels) > 1 and (has_contrasts or self._is_custom):
            matrix, names = self.contrast.coding(self.levels)
            return [(n, partial(c.take, self.codes)) for n, c in zip(names, matrix.T, strict=True)]
        form = "[{}]" if not has_contrasts else "" if self.is_logical else "[T.{}]"
        places = range(has_contrasts, len(self.levels))
        return [(form.format(self.levels[i]), partial(np.equal, self.codes, i)) for i in places]

    @property
    def _is_custom(self) -> bool:
        return self.contrast is not None and self.contrast.name == "contr.custom"


Variable = Numbers | Columns | Levels


def learn(factor: str, value: Any, frame: Frame, *, is_logical_a_factor: bool) -> Variable:
    """As in R, a logical is a factor: it has two columns in an interaction that lacks a margin."""
    if isinstance(value, Basis):
        return Columns(value.matrix, value.spans_intercept)
    if isinstance(value, factors.Contrasted):
        return _levels(factor, value, frame)
    value = _per_row(factor, value, frame)
    if value.dtype == bool and is_logical_a_factor:
        return Levels(np.asarray(value), LOGICAL, is_logical=True)
    if value.dtype.kind in "biuf":
        return Numbers(np.asarray(value))
    if value.dtype.kind == "M":
        columns.check_covariate(frame.names.decode(factor), pd.Series(value), frame.labels)
    return _levels(factor, factors.contrasted(columns.as_series(value)), frame)


def apply(factor: str, value: Any, frame: Frame, levels: list[Any] | None) -> Variable:
    """For other rows, with the levels that were fitted."""
    if isinstance(value, Basis):
        return Columns(value.matrix, value.spans_intercept)
    coded = value if isinstance(value, factors.Contrasted) else None
    value = _per_row(factor, coded.factor if coded else value, frame)
    if levels is not None:
        codes = columns.with_levels(frame.show(factor), value, levels, frame.labels).codes
        return Levels(codes, list(levels), *(coded[1:] if coded else ()))
    if value.dtype.kind not in "biuf":
        raise ValueError(
            f"{frame.show(factor)} held numbers when the model was fitted, but now holds "
            f"{messages.listing(pd.unique(value))}. Convert it with pd.to_numeric."
        )
    return Numbers(np.asarray(value))


def _levels(factor: str, value: factors.Contrasted, frame: Frame) -> Levels:
    coded: Any = value.factor.array
    if (lacking := coded.codes < 0).any():
        raise ValueError(
            f"The term {frame.show(factor)} has no value in {frame.where(lacking)}. Give those "
            "rows a level of their own."
        )
    contrast = value.contrast
    takes_a_base = contrast and contrast.name in _TAKE_A_BASE
    if contrast and takes_a_base and contrast.arguments == (len(coded.categories),):
        raise ValueError(
            f"In {frame.show(factor)}, R reads the number as how many levels there are, and "
            "formulaic as the reference level. Leave it out, or name that level with base=."
        )
    return Levels(coded.codes, coded.categories.tolist(), *value[1:])


def _per_row(factor: str, value: Any, frame: Frame) -> Any:
    if isinstance(value, pd.Series | np.ndarray):
        return value
    if not isinstance(value, int | float):
        raise ValueError(f"The term {frame.show(factor)} does not give a value per row.")
    return np.full(frame.rows, float(value))

"""The kinds of table that users pass, behind one interface."""

from collections.abc import Mapping, Sized
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.design.backends import as_column

Tabular = Any
"""A pandas, polars or Arrow table, a dict of columns, or a matrix of columns x0, x1 and so on."""


class Table:
    """Hands out columns as pandas Series, converting only those that are asked for."""

    def __init__(self, data: Tabular) -> None:
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        elif isinstance(data, Mapping):
            is_one_row = all(_shape(column) == () for column in data.values())
            data = pd.DataFrame([data] if is_one_row else {k: _entry(data[k]) for k in data})
        elif isinstance(data, list) or hasattr(data, "__array_namespace__"):
            data = pd.DataFrame(data if isinstance(data, list) else np.asanyarray(data), copy=False)
            data = data.add_prefix("x") if isinstance(data.columns, pd.RangeIndex) else data
        if not isinstance(data, pd.DataFrame):
            data = nw.from_native(data, eager_only=True, pass_through=True)
            if not isinstance(data, nw.DataFrame):
                raise TypeError(
                    "The data must be a pandas or polars DataFrame, a dict of columns or a "
                    f"matrix, not {type(data).__name__}."
                )
        self._data = data
        self.names: list[str] = [str(name) for name in data.columns]
        self.labels = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(data))

    def column(self, name: str) -> pd.Series:
        if name not in self.names:
            suggestion = messages.suggestion(name, self.names)
            raise ValueError(f"The data have no column {name!r}. {suggestion}")
        if self.names.count(name) > 1:
            raise ValueError(f"The data have more than one column named {name!r}. Rename them.")
        column = self._data[self._data.columns[self.names.index(name)]]
        return as_column(column if isinstance(column, pd.Series) else column.to_native())

    def beside(self, given: Any, option: str) -> tuple[str, pd.Series]:
        """What an option names or holds, a value per row; and what to call it."""
        if isinstance(given, str):
            return given, self.column(given)
        if _shape(given) != (len(self.labels),):
            raise ValueError(
                f"{option}= takes a column's name or {len(self.labels):,} values, one for each "
                f"row, not something of shape {_shape(given)}."
            )
        if isinstance(given, pd.Series) and not given.index.equals(self.labels):
            raise ValueError(
                f"{option}= is a Series whose index differs from the data's. Align the two, or "
                "pass .to_numpy() if its values are in the rows' order."
            )
        return f"{option}=", as_column(given)


def _shape(values: Any) -> tuple[int, ...]:
    """Without converting a column, which NumPy cannot do for every type."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Sized):
        return ()
    return tuple(values.shape) if hasattr(values, "shape") else (len(values),)


def _entry(values: Any) -> Any:
    """Of a dict. pandas aligns a Series by its index, and repeats a single value."""
    is_kept = isinstance(values, pd.Series) or len(_shape(values)) != 1
    return values if is_kept else as_column(values).array

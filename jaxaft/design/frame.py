"""The rows that are used of the columns that are used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd
from numpy.typing import NDArray

from jaxaft import messages
from jaxaft.arrays import Flags
from jaxaft.design.columns import as_series
from jaxaft.design.names import Names


@dataclass(frozen=True, eq=False)
class Frame:
    columns: dict[str, Any]
    """Plain arrays and categoricals, under their stand-ins."""
    labels: pd.Index
    """The caller's index."""
    names: Names
    source: "Callable[[str, bool], Frame | None] | None" = None
    """While a model is being built: for a call's text, and whether it is one of R's, the rows that
    its knots or means may come from. It gives None if these rows are those."""
    is_fitted: bool = False
    """Whether these are the model's own rows, and not new ones."""
    gaps: dict[str, Flags] = field(default_factory=dict)
    """The missing cells of any column that has some. See `jaxaft.design.gaps`."""

    @property
    def rows(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        gaps = {name: cells[rows] for name, cells in self.gaps.items()}
        return type(self)(columns, self.labels[rows], self.names, None, self.is_fitted, gaps)

    def used_by(self, text: str) -> dict[str, pd.Series]:
        """The columns that encoded text names, under their own names."""
        names, positions = self.names, self.names.positions(text)
        return {names.columns[i]: as_series(self.columns[names.stand_ins[i]]) for i in positions}

    def to_pandas(self) -> pd.DataFrame:
        """All the columns under their own names and the caller's index. They are not copied."""
        masked = {name: as_series(self.columns[name]).mask(gap) for name, gap in self.gaps.items()}
        shown = self.columns | {name: column.array for name, column in masked.items()}
        columns = {self.names.decode(name): values for name, values in shown.items()}
        return pd.DataFrame(columns, self.labels, copy=False)

    def show(self, text: str) -> str:
        return repr(self.names.decode(text))

    def where(self, rows: Flags) -> str:
        return messages.rows(self.labels[rows])

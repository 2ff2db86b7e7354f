"""The caller's columns that a formula uses, from which any of the rows can be read."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from jaxaft.arrays import Flags
from jaxaft.design import columns, gaps
from jaxaft.design.frame import Frame
from jaxaft.design.names import Names
from jaxaft.design.tables import Table


@dataclass(frozen=True, eq=False)
class Source:
    """The caller's columns that some encoded text uses, under their stand-ins."""

    columns: dict[str, pd.Series]
    labels: pd.Index
    names: Names

    @classmethod
    def of(cls, table: Table, names: Names, text: str) -> Self:
        given = {names.stand_ins[i]: table.column(names.columns[i]) for i in names.positions(text)}
        return cls(given, table.labels, names)

    @cached_property
    def missing(self) -> dict[str, Flags]:
        """Of the columns that have a missing cell."""
        cells = {name: columns.is_missing(column) for name, column in self.columns.items()}
        return {name: rows for name, rows in cells.items() if rows.any()}

    def read(self, rows: Flags, bounds: Collection[str] = (), *, finite: bool = True) -> Frame:
        """`bounds` are the ends of intervals, which keep their missing values."""
        is_whole, plain, marked = rows.all(), {}, {}
        labels = self.labels if is_whole else self.labels[rows]
        for name, column in self.columns.items():
            given = self.names.decode(name), column if is_whole else column[rows], labels
            if name in bounds:
                plain[name] = columns.plain_bound(*given)
            elif name in self.missing and (cells := self.missing[name][rows]).any():
                plain[name], marked[name] = gaps.filled(*given, cells, finite=finite), cells
            else:
                plain[name] = columns.plain(*given, finite=finite)
        return Frame(plain, labels, self.names, gaps=marked)

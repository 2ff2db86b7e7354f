"""Tabulates a user's sampling weight w(t, x), with panel edges wherever it jumps or bends."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.core.likelihood.sampling import OVERFLOW, PANEL_ENDS, PANEL_NODES, WeightTable
from jaxaft.core.quadrature import gauss_legendre

MAX_ROWS = 200_000
_PANEL_ENDS = np.array(PANEL_ENDS)
_FARTHEST = 100.0
_MAX_BREAKS = 16
_ROUGH, _TOO_ROUGH = 1e-7, 1e-4
_BLOCK_ROWS = 2048
# The eighth difference is all but 0 for a smooth function, and sees a jump anywhere in a panel.
_DIFFERENCE = np.array([(-1) ** i * comb(8, i) for i in range(9)]) / 256


class Columns(Mapping[str, NDArray]):
    """The `x` of w(t, x). A column is an array as long as t, by key or by attribute."""

    def __init__(self, column: Callable[[str], NDArray], names: list[str]) -> None:
        self._column, self._names = column, names

    def __getitem__(self, name: str) -> NDArray:
        return self._column(name)

    def __getattr__(self, name: str) -> NDArray:
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True)
class _Block:
    """w on some rows, as a function of log(t/the row's time)."""

    function: Callable[[Floats, Columns], Any]
    x: Columns
    rows: slice
    time: Floats
    labels: pd.Index
    unit: float

    @np.errstate(all="ignore")
    def log_weight(self, gaps: Floats) -> Floats:
        """`gaps` has the rows on its first axis."""
        time = np.repeat(self.time, gaps[0].size) * np.exp(gaps).ravel()
        x = Columns(lambda name: np.repeat(self.x[name][self.rows], gaps[0].size), list(self.x))
        weight = np.asarray(self.function(time, x), float)
        if weight.shape not in ((), time.shape):
            raise ValueError(
                f"The sampling weight w(t, x) must give a value for each t, but gave shape "
                f"{weight.shape} for {time.shape}. Write it elementwise, as with np.minimum."
            )
        weight = np.broadcast_to(weight, time.shape).reshape(gaps.shape)
        if (bad := ~(weight >= 0)).any():
            rows = self.labels[np.unique(np.nonzero(bad)[0])]
            nearest = np.where(bad, np.abs(gaps), np.inf).argmin()
            raise ValueError(
                f"The sampling weight w(t, x) is negative or not a number in {messages.rows(rows)},"
                f" as at t = {time[nearest]:.3g}. It must be 0 or more at every t > 0. Look for a "
                "missing value in its columns, or an overflow such as exp(t)/(1 + exp(t))."
            )
        return np.minimum(np.log(weight), OVERFLOW)

    def roughness(self, start: Floats, stop: Floats) -> Floats:
        """How far w is from smooth on each panel, both as it is and on the log scale."""
        inset = np.minimum(1e-9 * self.unit, (stop - start) / 100)
        points = np.linspace(start + inset, stop - inset, 9, axis=-1)
        logs = np.maximum(self.log_weight(points), -800)
        logs -= logs.max(axis=-1, keepdims=True)
        return np.minimum(np.abs(logs @ _DIFFERENCE), np.abs(np.exp(logs) @ _DIFFERENCE))

    def edges(self) -> Floats:
        farthest = _FARTHEST * (_PANEL_ENDS / _PANEL_ENDS[-1]) ** 0.5
        ends = np.minimum(_PANEL_ENDS * self.unit, farthest)
        edges = np.tile(np.r_[-ends[::-1], 0, ends], (len(self.time), 1))
        for breaks in range(_MAX_BREAKS + 1):
            distance = np.minimum(np.abs(edges[:, :-1]), np.abs(edges[:, 1:])) / self.unit
            share = np.minimum(np.diff(edges) / self.unit, 1) * np.exp(-distance / 2)
            error = self.roughness(edges[:, :-1], edges[:, 1:]) * share
            if error.max() < (_ROUGH if breaks < _MAX_BREAKS else _TOO_ROUGH):
                return edges
            worst = error.argmax(axis=1)[:, None]
            found = self._find_break(*(np.take_along_axis(edges, worst + i, 1) for i in (0, 1)))
            edges = np.sort(np.hstack([edges, found]))
        raise ValueError(
            f"The sampling weight w(t, x) jumps or bends in more than {_MAX_BREAKS} places, too "
            "many to integrate accurately. Give a smooth function that follows it closely."
        )

    def _find_break(self, start: Floats, stop: Floats) -> Floats:
        """Close in on the rougher half, for as long as there is one."""
        for _ in range(40):
            middle = (start + stop) / 2
            left, right = self.roughness(np.hstack([start, middle]), np.hstack([middle, stop])).T
            if not (moves := (np.maximum(left, right) > 1e-11)[:, None]).any():
                break
            goes_left = (left > right)[:, None]
            start = np.where(moves & ~goes_left, middle, start)
            stop = np.where(moves & goes_left, middle, stop)
        return (start + stop) / 2


@np.errstate(divide="ignore")
def tabulate(
    function: Callable[[Floats, Columns], Any],
    x: Columns,
    time: Floats,
    labels: pd.Index,
    unit: float,
) -> WeightTable:
    """`unit` is the spread of log t given x."""
    if len(time) > MAX_ROWS:
        raise ValueError(
            f"A weight function is tabulated for every row, up to {MAX_ROWS:,} of them, and there "
            f"are {len(time):,}. Merge equal rows with weights=, or use SizeBiased(order=k)."
        )
    spans = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(time), _BLOCK_ROWS)]
    blocks = [_Block(function, x, rows, time[rows], labels[rows], unit) for rows in spans]
    parts = [block.edges() for block in blocks]
    # Empty panels at the centre bring the blocks to one of a few widths.
    panels = 4 * -(-(max(part.shape[1] for part in parts) - 1) // 4)
    widths: Any = [panels + 1], [panels * PANEL_NODES], []
    table = WeightTable(*(np.zeros((len(time), *width)) for width in widths))  # type: ignore[arg-type]
    nodes, weights = map(np.array, gauss_legendre(PANEL_NODES))
    for block, part in zip(blocks, parts, strict=True):
        edges = np.sort(np.pad(part, [(0, 0), (0, panels + 1 - part.shape[1])]))
        widths = np.diff(edges)[..., None]
        masses = block.log_weight(edges[:, :-1, None] + widths * nodes) + np.log(widths * weights)
        table.edges[block.rows] = edges
        table.log_masses[block.rows] = masses.reshape(len(edges), -1)
        table.at_time[block.rows] = block.log_weight(np.zeros(len(edges)))
    return table

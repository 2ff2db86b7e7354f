"""The sizes that a search's models can have, and their penalties."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.selection.models import Models


@dataclass(frozen=True, eq=False)
class SizePenalties:
    """A frontier keeps a cell for each size. Inside a search, `Models.size` is that cell."""

    labels: int
    """How many flags name a model."""
    sizes: Integers
    """In rising order, and in whole units."""
    penalties: Floats
    """By cell; infinite where no model of that size is a candidate."""
    candidates: int
    unit: float = 1
    """Below 1, sizes are design effects, and few models share one."""

    @property
    def is_a_size(self) -> Flags:
        return self.penalties < np.inf

    @property
    def finite_penalties(self) -> Floats:
        return np.where(self.is_a_size, self.penalties, 0)

    def cells(self, smallest: Integers, largest: Integers) -> tuple[Integers, Integers]:
        """The first and the last cell in a range of sizes."""
        return self._first.take(smallest, mode="clip"), self._last.take(largest, mode="clip")

    def models(self, replicate: Integers, terms: Flags, size: Integers, loss: Floats) -> Models:
        """Those of these fits that can be ranked."""
        cell = self._first.take(size, mode="clip")
        models = Models(replicate, terms, cell, loss, self.penalties.take(cell))
        ranked = np.isfinite(loss + models.penalty)
        return models if ranked.all() else models.take(ranked)

    def no_models(self) -> Models:
        nobody = np.zeros(0, np.intp)
        return self.models(nobody, np.zeros((0, self.labels), bool), nobody, np.zeros(0))

    def with_sizes(self, models: Models) -> Models:
        """For use outside the search."""
        return models._replace(size=self.sizes[models.size] * self.unit)

    @cached_property
    def _first(self) -> Integers:
        return np.searchsorted(self.sizes, np.arange(self.sizes[-1] + 1))

    @cached_property
    def _last(self) -> Integers:
        return np.searchsorted(self.sizes, np.arange(self.sizes[-1] + 1), side="right") - 1


class Highest:
    """The highest of some ceilings in any range of cells, by a sparse table of powers of two."""

    def __init__(self, ceilings: Floats, space: SizePenalties) -> None:
        """`ceilings` has a row for each replicate."""
        levels = [np.where(space.is_a_size, ceilings, -np.inf)]
        while (half := 2 ** (len(levels) - 1)) < ceilings.shape[1]:
            levels.append(level := levels[-1].copy())
            np.maximum(level[:, :-half], levels[-2][:, half:], out=level[:, :-half])
        self._table = np.array(levels)

    def __call__(self, replicate: Integers | int, first: Integers, last: Integers) -> Floats:
        level = np.log2(np.maximum(last - first + 1, 1)).astype(np.intp)
        ends = (self._table[level, replicate, start] for start in (first, last - 2**level + 1))
        return np.where(first <= last, np.maximum(*ends), -np.inf)

"""Fitted candidates, as arrays."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxaft.selection.candidates import Flags

Integers = NDArray[np.intp]
Floats = NDArray[np.float64]

# Far above the tie tolerance, so that no rounding in a bound can lose a tied model.
PRUNING_MARGIN = 1e-3


class Models(NamedTuple):
    """Fitted candidates of any replicates, a row each."""

    replicate: Integers
    terms: Flags
    size: Integers
    loss: Floats

    @classmethod
    def none(cls, terms: int) -> Self:
        nobody = np.zeros(0, np.intp)
        return cls(nobody, np.zeros((0, terms), bool), nobody, np.zeros(0))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: NDArray) -> Self:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)._make(field.take(rows, axis=0) for field in self)

    def tie_order(self, *before: Integers) -> Integers:
        """Sorts by any keys given, then by size, then in formula order."""
        lacking = np.packbits(~self.terms, axis=1)
        return np.lexsort((*lacking.T[::-1], self.size, *before))

    def differs_from_previous(self) -> Flags:
        differs = np.ones(len(self.loss), bool)
        differs[1:] = (self.terms[1:] != self.terms[:-1]).any(axis=1)
        return differs

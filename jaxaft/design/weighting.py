"""What the rows' weights mean: counts of repeated rows, or inverse chances to be sampled."""

from typing import NamedTuple, Self

import numpy as np

from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.design.options import Options

# Knots and means are learnt from the repeated rows, thinned to this many to bound the memory.
_MAX_REPEATED_ROWS = 2**20


class Weighting(NamedTuple):
    given: Floats
    """For all of the caller's rows; NaN where one is missing."""
    kind: str | None

    @classmethod
    def of(cls, given: Floats, options: Options) -> Self:
        """Unless the caller says, only whole numbers are counts, and not with robust errors.

        Whoever asks for robust errors with weights means sampling weights, as in survreg.
        """
        are_counts = not (options.robust or (given % 1 > 0).any())
        return cls(given, options.weight_kind or ("frequency" if are_counts else "sampling"))

    def of_rows(self, rows: Flags) -> Floats:
        weights = self.given[rows]
        if self.kind != "sampling":
            return weights
        # The sum of huge weights would overflow.
        weights /= weights.max()
        return weights / weights.mean()

    def repeats(self, rows: Flags) -> Integers | None:
        """How many times each of these rows counts towards a spline's knots or a mean."""
        if self.kind != "frequency":
            return None
        weights = np.nan_to_num(self.given[rows])
        return np.ceil(weights * min(1, _MAX_REPEATED_ROWS / weights.sum())).astype(np.intp)

    def is_robust(self, options: Options) -> bool:
        needs_robust = options.cluster is not None or self.kind == "sampling"
        if needs_robust and options.robust is not None and not options.robust:
            is_inferred = self.kind == "sampling" and options.weight_kind is None
            why = " Weights that are not all whole are sampling weights." if is_inferred else ""
            raise ValueError(
                f"Clusters and sampling weights make the usual standard errors wrong.{why} "
                "Leave out robust=False."
            )
        return needs_robust or bool(options.robust)

    def notes(self, rows: Flags) -> list[str]:
        if self.kind != "frequency" or not (self.given[rows] % 1).any():
            return []
        return [
            "The weights count as frequencies, though some are not whole. For survey or "
            "inverse-probability weights, use weight_kind='sampling'."
        ]

"""The k best models at each λ and the best of each size, which only the original data need."""

import numpy as np

from jaxaft import core
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.selection.models import PRUNING_MARGIN, Models, join
from jaxaft.selection.planning import Highest, SizePenalties

_LAMBDA_CELLS = 128


class TopK:
    """Keeps every model of one data set that is such a leader on [0, reach], and a few more."""

    def __init__(self, space: SizePenalties, lambda_limit: float, k_best: int) -> None:
        self._space, self._lambda_limit, self._k = space, lambda_limit, k_best
        self._wants_nearly_all = space.candidates <= 4 * k_best
        self._best = np.full(len(space.penalties), np.inf)
        self._rank_ceiling = np.full(len(space.penalties), np.inf)
        self._ceiling: Highest | None = None
        self._found = [space.no_models()]

    def add(self, models: Models) -> None:
        np.minimum.at(self._best, models.size, models.loss)
        if (wanted := self._is_wanted(models)).any():
            self._found.append(models.take(wanted))
            self._ceiling = None
        if len(self._found) > 16:
            self._tighten()

    def ceiling(self, first: Integers, last: Integers) -> Floats:
        """The highest loss at which a model in this range of cells might be a leader."""
        if self._wants_nearly_all:
            return np.full(len(first), np.inf)
        if self._ceiling is None:
            self._tighten()
            at_size = np.maximum(self._rank_ceiling, self._to_beat) + PRUNING_MARGIN
            self._ceiling = Highest(at_size[None], self._space)
        return self._ceiling(0, first, last)

    def models(self) -> Models:
        """Each once, in tie order."""
        models = join(self._found)
        models = models.take(self._is_wanted(models)).distinct()
        # Only the k best of a size can be among the k best at some λ.
        order = np.lexsort((models.loss, models.size))
        first = np.searchsorted(models.size, models.size)
        last = np.searchsorted(models.size, models.size, side="right") - 1
        kth = models.loss[order[np.minimum(first + self._k - 1, last)]]
        return models.take(models.loss <= kth + core.TIE_TOLERANCE)

    @property
    def _to_beat(self) -> Floats:
        """Where few models share a size, the best of one must also beat all the smaller."""
        return self._best if self._space.unit == 1 else np.minimum.accumulate(self._best)

    def _is_wanted(self, models: Models) -> Flags:
        by_rank, by_size = self._rank_ceiling + PRUNING_MARGIN, self._to_beat + core.TIE_TOLERANCE
        ceiling = np.maximum(by_rank, by_size)
        return models.loss <= ceiling[models.size]

    def _tighten(self) -> None:
        """Lower the loss above which a model of each size is never among the k best.

        Across a cell of λ, the k-th curve lies under the worst of the k models that lead at the
        cell's start. That bound is convex, so a line comes nearest to it at an end of the cell.
        """
        self._found = [models := self.models()]
        if len(models.loss) < self._k:
            return
        # The knots crowd towards λ = 0, where weak terms leave one by one.
        grid = self._lambda_limit * np.linspace(0, 1, _LAMBDA_CELLS + 1)[:, None] ** 3
        values = models.criterion(grid)
        leading = np.argpartition(values[:-1], self._k - 1, axis=1)[:, : self._k]
        ends = [
            np.take_along_axis(values[end], leading, axis=1).max(axis=1, keepdims=True)
            - grid[end] * self._space.finite_penalties
            for end in (slice(None, -1), slice(1, None))
        ]
        self._rank_ceiling = np.minimum(self._rank_ceiling, np.max(ends, axis=(0, 1)))

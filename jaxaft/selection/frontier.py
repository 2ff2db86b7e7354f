"""The best models found so far, and so what a further model would have to beat."""

from typing import NamedTuple, Self

import jax
import numpy as np
from numpy.typing import NDArray

from jaxaft import core
from jaxaft.selection.candidates import Candidates, Flags
from jaxaft.selection.tree import Floats, Integers

# Far above the tie tolerance, so that no rounding in a bound can lose a tied model.
_PRUNING_MARGIN = 1e-3
_LAMBDA_CELLS = 128

_envelopes = jax.jit(jax.vmap(core.envelope, in_axes=(0, None, None)))


class Models(NamedTuple):
    """Fitted candidates of any replicates, a row each."""

    replicate: Integers
    terms: Flags
    size: Integers
    loss: Floats

    def take(self, rows: NDArray) -> Self:
        return self._make(field[rows] for field in self)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def in_tie_order(self) -> Self:
        """By replicate, then size, then formula order."""
        lacking = np.packbits(~self.terms, axis=1)
        return self.take(np.lexsort((*lacking.T[::-1], self.size, self.replicate)))


class Segments(NamedTuple):
    """The pieces of envelopes, by replicate and then by rising λ."""

    models: Models
    lambda_from: Floats
    lambda_to: Floats


class Frontier:
    """Keeps what each replicate's envelope on [0, reach] needs: its best loss at each size."""

    def __init__(self, candidates: Candidates, replicates: int, reach: float) -> None:
        self._reach = reach
        self._sizes = np.arange(candidates.full_size + 1.0)
        self._best = np.full((replicates, len(self._sizes)), np.inf)
        self._ceiling: Floats | None = None
        no_terms = np.zeros((0, len(candidates.widths)), bool)
        self._found = [Models(np.zeros(0, np.intp), no_terms, np.zeros(0, np.intp), np.zeros(0))]

    def add(self, models: Models) -> None:
        cell = models.replicate * len(self._sizes) + models.size
        best = self._best.reshape(-1)
        if (models.loss < best[cell]).any():
            np.minimum.at(best, cell, models.loss)
            self._ceiling = None
        self._found.append(models.take(np.flatnonzero(self._is_wanted(models))))
        if len(self._found) > 64:
            self._found = [self._wanted()]

    def admits(
        self, replicate: Integers, bound: Floats, smallest: Integers, largest: Integers
    ) -> Flags:
        """Whether a branch might hold a model that is still wanted."""
        if self._ceiling is None:
            self._ceiling = self._envelope_ceiling() + _PRUNING_MARGIN
        return bound <= self._ceiling[replicate, smallest]

    def segments(self) -> Segments:
        """The envelopes. Of the models that tie at one size, the first in formula order stands."""
        models = self._wanted()
        models = models.take(self._ties_best(models)).in_tie_order()
        _, first = np.unique(models.replicate * len(self._sizes) + models.size, return_index=True)
        models = models.take(first)
        models = models.take(np.lexsort((-models.size, models.replicate)))
        start, stop, _ = (field[models.replicate, models.size] for field in self._envelopes())
        on_envelope = ~np.isnan(start)
        return Segments(models.take(on_envelope), start[on_envelope], stop[on_envelope])

    def _wanted(self) -> Models:
        models = Models.join(self._found)
        return models.take(self._is_wanted(models))

    def _ties_best(self, models: Models) -> Flags:
        return models.loss <= self._best[models.replicate, models.size] + core.TIE_TOLERANCE

    def _is_wanted(self, models: Models) -> Flags:
        return self._ties_best(models)

    def _envelopes(self) -> list[Floats]:
        return [np.asarray(field) for field in _envelopes(self._best, self._sizes, self._reach)]

    def _envelope_ceiling(self) -> Floats:
        """The highest loss at which a model of each size would touch the envelope.

        The envelope is concave, so a line that reaches it does so at a knot or an end.
        """
        start, stop, _ = self._envelopes()
        knots = np.concatenate([start, stop], axis=1)[..., None]
        heights = np.tile(self._best, 2)[..., None] + knots * np.tile(self._sizes, 2)[:, None]
        ceiling = np.fmax.reduce(heights - knots * self._sizes, axis=1)
        return np.where(np.isnan(ceiling), np.inf, ceiling)


class WideFrontier(Frontier):
    """For the original data: also keeps the k best at each λ, and the best of each size."""

    def __init__(self, candidates: Candidates, reach: float, k_best: int) -> None:
        super().__init__(candidates, 1, reach)
        self._k = k_best
        self._is_a_size = np.isin(self._sizes, candidates.sizes)
        self._rank_ceiling = np.full(len(self._sizes), np.inf)
        self._range_ceiling = np.full((len(self._sizes),) * 2, np.inf)

    def add(self, models: Models) -> None:
        if not self._is_wanted(models).any():
            return
        super().add(models)
        self._found = [self.models()]
        self._rank_ceiling = np.minimum(self._rank_ceiling, self._k_rank_ceiling(self._found[0]))
        ceiling = np.where(self._is_a_size, np.maximum(self._rank_ceiling, self._best[0]), -np.inf)
        from_smallest = np.where(self._sizes >= self._sizes[:, None], ceiling, -np.inf)
        self._range_ceiling = np.maximum.accumulate(from_smallest, axis=1) + _PRUNING_MARGIN

    def admits(
        self, replicate: Integers, bound: Floats, smallest: Integers, largest: Integers
    ) -> Flags:
        return bound <= self._range_ceiling[smallest, largest]

    def models(self) -> Models:
        """Each wanted model once, in tie order."""
        models = self._wanted().in_tie_order()
        is_new = np.ones(len(models.loss), bool)
        is_new[1:] = (models.terms[1:] != models.terms[:-1]).any(axis=1)
        models = models.take(is_new)
        # Only the k best of a size can be among the k best at some λ.
        order = np.lexsort((models.loss, models.size))
        first = np.searchsorted(models.size, models.size)
        last = np.searchsorted(models.size, models.size, side="right") - 1
        kth = models.loss[order[np.minimum(first + self._k - 1, last)]]
        return models.take(models.loss <= kth + core.TIE_TOLERANCE)

    def _is_wanted(self, models: Models) -> Flags:
        near_top = models.loss <= self._rank_ceiling[models.size] + _PRUNING_MARGIN
        return near_top | self._ties_best(models)

    def _k_rank_ceiling(self, models: Models) -> Floats:
        """A loss above which a model of each size is never among the k best.

        Across a cell of λ, the k-th curve lies under the worst of the k models that lead at the
        cell's start. That bound is convex, so a line comes nearest to it at an end of the cell.
        """
        if len(models.loss) < self._k:
            return np.full(len(self._sizes), np.inf)
        grid = self._reach * np.linspace(0, 1, _LAMBDA_CELLS + 1)[:, None] ** 3
        values = models.loss + grid * models.size
        leaders = np.argpartition(values[:-1], self._k - 1, axis=1)[:, : self._k]
        ends = [
            np.take_along_axis(values[end], leaders, axis=1).max(axis=1, keepdims=True)
            - grid[end] * self._sizes
            for end in (slice(None, -1), slice(1, None))
        ]
        return np.max(ends, axis=(0, 1))

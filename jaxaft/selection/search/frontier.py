"""The best models found so far, and so what a further model would have to beat.

Each kind of frontier keeps what one question needs, and sets a ceiling on what could join it.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxaft import batching, core
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.batching.sizes import LOSSES_A_BLOCK
from jaxaft.selection.models import PRUNING_MARGIN, Models, join
from jaxaft.selection.planning import Highest, SizePenalties
from jaxaft.selection.search.top_k import TopK

_ENVELOPES = jax.vmap(core.envelope, in_axes=(0, None, None))
# Up to this many sizes, comparing all pairs takes fewer NumPy calls than walking the envelope.
_FEW_SIZES = 48


class Frontier(ABC):
    """Knows each replicate's best loss at each size."""

    def __init__(self, space: SizePenalties, replicates: int) -> None:
        self.space = space
        self._best = np.full((replicates, len(space.penalties)), np.inf)
        self._found = [space.no_models()]
        self._derived: Any = None
        """What has been computed from `_best`, until that changes."""

    def add(self, models: Models) -> None:
        np.minimum.at(self._best.reshape(-1), self._cells(models), models.loss)
        if (wanted := self._is_wanted(models)).any():
            self._found.append(models.take(wanted))
            self._derived = None
        if len(self._found) > 64:
            self._found = [self._wanted_models()]

    def ceiling(self, replicate: Integers, smallest: Integers, largest: Integers) -> Floats:
        """The highest loss at which a model with a size in this range might still be wanted."""
        return self._ceiling(replicate, *self.space.cells(smallest, largest))

    @abstractmethod
    def _ceiling(self, replicate: Integers, first: Integers, last: Integers) -> Floats:
        """The same, for a range of cells."""

    def best_of_each_size(self) -> Models:
        """By replicate and then by falling penalty. Of those that tie, the first stands."""
        models = self._wanted_models()
        models = models.take(models.tie_order(-models.penalty, models.replicate))
        return models.take(np.diff(self._cells(models), prepend=-1) != 0)

    def _cells(self, models: Models) -> Integers:
        return models.replicate * self._best.shape[1] + models.size

    def _is_wanted(self, models: Models) -> Flags:
        return models.loss <= self._best.take(self._cells(models)) + core.TIE_TOLERANCE

    def _wanted_models(self) -> Models:
        models = join(self._found)
        return models.take(self._is_wanted(models))


class SizeFrontier(Frontier):
    """Keeps the best model of each size."""

    def _ceiling(self, replicate: Integers, first: Integers, last: Integers) -> Floats:
        if self._derived is None:
            self._derived = Highest(self._best + PRUNING_MARGIN, self.space)
        return self._derived(replicate, first, last)


class NearFrontier(Frontier):
    """Keeps one data set's models that lie within a distance of the best at one λ."""

    def __init__(self, space: SizePenalties, lam: float, distance: float) -> None:
        super().__init__(space, 1)
        self._charges, self._distance = lam * space.finite_penalties, distance

    def _ceiling(self, replicate: Integers, first: Integers, last: Integers) -> Floats:
        return Highest(self._by_size[None] + PRUNING_MARGIN, self.space)(0, first, last)

    def models(self) -> Models:
        return self._wanted_models().distinct()

    @property
    def _by_size(self) -> Floats:
        return (self._best[0] + self._charges).min() + self._distance - self._charges

    def _is_wanted(self, models: Models) -> Flags:
        return models.loss <= self._by_size[models.size] + core.TIE_TOLERANCE


class Segments(NamedTuple):
    """The pieces of envelopes, by replicate and then by rising λ."""

    models: Models
    lambda_from: Floats
    lambda_to: Floats

    def take(self, rows: Flags) -> Self:
        return type(self)(self.models.take(rows), self.lambda_from[rows], self.lambda_to[rows])


class EnvelopeFrontier(Frontier):
    """Keeps each replicate's envelope on [0, reach].

    With `leaders`, replicate 0 is the original data, and what they want is wanted too.
    """

    def __init__(
        self, space: SizePenalties, replicates: int, lambda_limit: float, leaders: TopK | None
    ) -> None:
        super().__init__(space, replicates)
        self._lambda_limit, self._leaders = lambda_limit, leaders

    def add(self, models: Models) -> None:
        if self._leaders:
            self._leaders.add(models.take(models.replicate == 0))
        super().add(models)

    def _ceiling(self, replicate: Integers, first: Integers, last: Integers) -> Floats:
        if self._derived is None:
            self._derived = _touching(self._best.T.copy(), self.space, self._lambda_limit)
        ceiling = self._derived.take(first * len(self._best) + replicate)
        if self._leaders and len(rows := np.flatnonzero(replicate == 0)):
            ceiling[rows] = self._leaders.ceiling(first[rows], last[rows])
        return ceiling

    def segments(self) -> Segments:
        # A few widths serve all searches, since each compiles.
        compiled, sizes = batching.one_off(_ENVELOPES), self._best.shape[1]
        width = batching.padded_rows(sizes, sizes_per_doubling=2)
        penalties = batching.pad(self.space.finite_penalties, width)
        best = np.pad(self._best, [(0, 0), (0, width - sizes)], constant_values=np.inf)
        start, stop, _ = batching.map_rows(
            lambda rows: compiled(rows, penalties, self._lambda_limit), best, width, LOSSES_A_BLOCK
        )
        models = self.best_of_each_size()
        cells = models.replicate, models.size
        segments = Segments(self.space.with_sizes(models), start[cells], stop[cells])
        return segments.take(~np.isnan(segments.lambda_from))


@np.errstate(all="ignore")
def _touching(best: Floats, space: SizePenalties, lambda_limit: float) -> Floats:
    """By size and replicate, the highest loss at which that size or a larger meets the envelope.

    The envelope is concave, so a line that reaches it does so at an end or a knot.
    """
    penalties = space.finite_penalties[:, None]
    find_knots = _knots_by_pairs if len(best) <= _FEW_SIZES else _knots_by_walking
    knots = find_knots(best, penalties, lambda_limit)
    charges = np.vstack([np.maximum(knots, 0), np.zeros(best.shape[1])])[:, None] * penalties
    ceiling = ((best + charges).min(axis=1, keepdims=True) - charges).max(axis=0)
    ceiling = np.where(space.is_a_size[:, None], ceiling + PRUNING_MARGIN, -np.inf)
    # A penalty need not rise with the size, so a branch's smallest model may not be its cheapest.
    return np.maximum.accumulate(ceiling[::-1])[::-1].copy()


def _knots_by_pairs(best: Floats, penalties: Floats, lambda_limit: float) -> Floats:
    """Where each size is first beaten by a cheaper one."""
    saving = np.where(penalties > penalties.T, penalties - penalties.T, np.nan)[..., None]
    return np.fmin.reduce((best - best[:, None]) / saving, axis=1, initial=lambda_limit)


def _knots_by_walking(best: Floats, penalties: Floats, lambda_limit: float) -> Floats:
    """Gift wrapping: from the least loss, on to the first cheaper size that beats each."""
    replicates, leader = np.arange(best.shape[1]), best.argmin(axis=0)
    knots = [np.zeros(best.shape[1])]
    while (knots[-1] < lambda_limit).any():
        saving = penalties[leader, 0] - penalties
        crossings = np.where(saving > 0, (best - best[leader, replicates]) / saving, np.inf)
        leader = np.fmin(crossings, np.inf).argmin(axis=0)
        knots.append(np.maximum(knots[-1], np.fmin(crossings[leader, replicates], lambda_limit)))
    return np.array(knots)

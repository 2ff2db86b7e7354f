"""The best models found so far, and so what a further model would have to beat.

Each kind of frontier keeps what one question needs, and sets a ceiling on what could join it.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxaft import batching, core
from jaxaft.selection.leaders import Leaders
from jaxaft.selection.models import PRUNING_MARGIN, Flags, Floats, Integers, Models, Space, join

_ENVELOPES = jax.vmap(core.envelope, in_axes=(0, None, None))
_BLOCK_CELLS = 2**13


class Frontier(ABC):
    """Knows each replicate's best loss at each size."""

    def __init__(self, space: Space, replicates: int) -> None:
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

    @abstractmethod
    def ceiling(self, replicate: Integers, smallest: Integers, largest: Integers) -> Floats:
        """The highest loss at which a model with a size in this range might still be wanted."""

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

    def ceiling(self, replicate: Integers, smallest: Integers, largest: Integers) -> Floats:
        if self._derived is None:
            self._derived = self.space.highest_between(self._best + PRUNING_MARGIN)
        return self._derived[replicate, smallest, largest]


class NearFrontier(Frontier):
    """Keeps one data set's models that lie within a distance of the best at one λ."""

    def __init__(self, space: Space, lam: float, distance: float) -> None:
        super().__init__(space, 1)
        self._charges, self._distance = lam * space.finite_penalties, distance

    def ceiling(self, replicate: Integers, smallest: Integers, largest: Integers) -> Floats:
        return self.space.highest_between(self._by_size + PRUNING_MARGIN)[smallest, largest]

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
        self, space: Space, replicates: int, reach: float, leaders: Leaders | None
    ) -> None:
        super().__init__(space, replicates)
        self._reach, self._leaders = reach, leaders

    def add(self, models: Models) -> None:
        if self._leaders:
            self._leaders.add(models.take(models.replicate == 0))
        super().add(models)

    def ceiling(self, replicate: Integers, smallest: Integers, largest: Integers) -> Floats:
        if self._derived is None:
            self._derived = _touching(self._best.T.copy(), self.space, self._reach)
        ceiling = self._derived.take(smallest * len(self._best) + replicate)
        if self._leaders and len(rows := np.flatnonzero(replicate == 0)):
            ceiling[rows] = self._leaders.ceiling(smallest[rows], largest[rows])
        return ceiling

    def segments(self) -> Segments:
        compiled = batching.one_off(_ENVELOPES)
        start, stop, _ = batching.map_rows(
            lambda best: compiled(best, self.space.finite_penalties, self._reach),
            self._best,
            batching.power_of_two(_BLOCK_CELLS / self._best.shape[1], 1, 1024),
        )
        models = self.best_of_each_size()
        segments = Segments(models, start.take(self._cells(models)), stop.take(self._cells(models)))
        return segments.take(~np.isnan(segments.lambda_from))


@np.errstate(all="ignore")
def _touching(best: Floats, space: Space, reach: float) -> Floats:
    """By size and replicate, the highest loss at which that size or a larger meets the envelope.

    The envelope is concave, so a line that reaches it does so at an end or a knot. Each knot is
    where some size is first beaten by a cheaper one.
    """
    penalties = space.finite_penalties[:, None]
    saving = np.where(penalties > penalties.T, penalties - penalties.T, np.nan)[..., None]
    knots = np.fmin.reduce((best - best[:, None]) / saving, axis=1, initial=reach)
    charges = np.vstack([np.maximum(knots, 0), np.zeros(best.shape[1])])[:, None] * penalties
    ceiling = ((best + charges).min(axis=1, keepdims=True) - charges).max(axis=0)
    ceiling = np.where(space.is_a_size[:, None], ceiling + PRUNING_MARGIN, -np.inf)
    # A penalty need not rise with the size, so a branch's smallest model may not be its cheapest.
    return np.maximum.accumulate(ceiling[::-1])[::-1].copy()

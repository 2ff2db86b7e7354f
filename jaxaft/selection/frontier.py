"""The best models found so far, and so what a further model would have to beat.

Each kind of frontier keeps what one question needs, and admits a branch only if it might hold that.
"""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxaft import core
from jaxaft.selection.leaders import Leaders
from jaxaft.selection.models import PRUNING_MARGIN, Flags, Floats, Integers, Models, Space, join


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
    def admits(
        self, replicate: Integers, bound: Floats, smallest: Integers, largest: Integers
    ) -> Flags:
        """Whether a branch might hold a model that is still wanted."""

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

    def admits(
        self, replicate: Integers, bound: Floats, smallest: Integers, largest: Integers
    ) -> Flags:
        if self._derived is None:
            self._derived = self.space.highest_between(self._best + PRUNING_MARGIN)
        return bound <= self._derived[replicate, smallest, largest]


class NearFrontier(Frontier):
    """Keeps one data set's models that lie within a distance of the best at one λ."""

    def __init__(self, space: Space, lam: float, distance: float) -> None:
        super().__init__(space, 1)
        self._charges, self._distance = lam * space.finite_penalties, distance

    def admits(
        self, replicate: Integers, bound: Floats, smallest: Integers, largest: Integers
    ) -> Flags:
        return (
            bound <= self.space.highest_between(self._ceiling + PRUNING_MARGIN)[smallest, largest]
        )

    def models(self) -> Models:
        return self._wanted_models().distinct()

    @property
    def _ceiling(self) -> Floats:
        return (self._best[0] + self._charges).min() + self._distance - self._charges

    def _is_wanted(self, models: Models) -> Flags:
        return models.loss <= self._ceiling[models.size] + core.TIE_TOLERANCE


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

    def admits(
        self, replicate: Integers, bound: Floats, smallest: Integers, largest: Integers
    ) -> Flags:
        *_, ceiling = self._envelopes()
        admitted = bound <= ceiling.take(replicate * ceiling.shape[1] + smallest)
        if self._leaders and len(rows := np.flatnonzero(replicate == 0)):
            admitted[rows] = self._leaders.admits(bound[rows], smallest[rows], largest[rows])
        return admitted

    def segments(self) -> Segments:
        (start, stop, _), models = self._envelopes(), self.best_of_each_size()
        segments = Segments(models, start.take(self._cells(models)), stop.take(self._cells(models)))
        return segments.take(~np.isnan(segments.lambda_from))

    def _envelopes(self) -> list[Floats]:
        if self._derived is None:
            parts = _envelopes(self._best, self.space.penalties, self._reach)
            self._derived = [np.asarray(part) for part in parts]
        return self._derived


@jax.jit
@partial(jax.vmap, in_axes=(0, None, None))
def _envelopes(best: Array, penalties: Array, reach: float) -> tuple[Array, Array, Array]:
    """By size: the knots, and the highest loss at which that size or a larger touches the envelope.

    The envelope is concave, so a line that reaches it does so at a knot or an end.
    """
    is_a_size = penalties < jnp.inf
    penalties = jnp.where(is_a_size, penalties, 0)
    start, stop, _ = core.envelope(best, penalties, reach)
    spare = penalties[:, None] - penalties
    touching = best[:, None] + jnp.where(spare > 0, stop[:, None], start[:, None]) * spare
    ceiling = jnp.where(jnp.isnan(touching), -jnp.inf, touching).max(axis=0)
    ceiling = jnp.where(jnp.isneginf(ceiling), jnp.inf, ceiling) + PRUNING_MARGIN
    # A penalty need not rise with the size, so a branch's smallest model may not be its cheapest.
    return start, stop, jax.lax.cummax(jnp.where(is_a_size, ceiling, -jnp.inf), reverse=True)

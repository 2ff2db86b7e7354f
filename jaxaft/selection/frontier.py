"""The best models found so far, and so what a further model would have to beat."""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxaft import core
from jaxaft.selection.candidates import Candidates, Flags
from jaxaft.selection.leaders import Leaders
from jaxaft.selection.models import PRUNING_MARGIN, Floats, Integers, Models


@jax.jit
@partial(jax.vmap, in_axes=(0, None))
def _envelopes(best: Array, reach: float) -> tuple[Array, Array, Array]:
    """By size: the knots, and the highest loss at which a model would touch the envelope.

    The envelope is concave, so a line that reaches it does so at a knot or an end.
    """
    sizes = jnp.arange(len(best), dtype=best.dtype)
    start, stop, _ = core.envelope(best, sizes, reach)
    spare = sizes[:, None] - sizes
    touching = best[:, None] + jnp.where(spare > 0, stop[:, None], start[:, None]) * spare
    ceiling = jnp.where(jnp.isnan(touching), -jnp.inf, touching).max(axis=0)
    return start, stop, jnp.where(jnp.isneginf(ceiling), jnp.inf, ceiling) + PRUNING_MARGIN


class Segments(NamedTuple):
    """The pieces of envelopes, by replicate and then by rising λ."""

    models: Models
    lambda_from: Floats
    lambda_to: Floats

    def take(self, rows: Flags) -> Self:
        return type(self)(self.models.take(rows), self.lambda_from[rows], self.lambda_to[rows])


class Frontier:
    """Keeps what each replicate's envelope on [0, reach] needs: its best loss at each size.

    With `leaders`, replicate 0 is the original data, and what they want is wanted too.
    """

    def __init__(
        self, candidates: Candidates, replicates: int, reach: float, leaders: Leaders | None
    ) -> None:
        self._reach, self._leaders = reach, leaders
        self._best = np.full((replicates, candidates.full_size + 1), np.inf)
        self._found = [Models.none(len(candidates.widths))]
        self._envelopes: list[Floats] = []

    def add(self, models: Models) -> None:
        if self._leaders:
            self._leaders.add(models.take(models.replicate == 0))
        np.minimum.at(self._best.reshape(-1), self._cells(models), models.loss)
        if (wanted := self._ties_best(models)).any():
            self._found.append(models.take(wanted))
            self._envelopes = []
        if len(self._found) > 64:
            self._found = [self._best_models()]

    def admits(
        self, replicate: Integers, bound: Floats, smallest: Integers, largest: Integers
    ) -> Flags:
        """Whether a branch might hold a model that is still wanted."""
        *_, ceiling = self._current_envelopes()
        admitted = bound <= ceiling.take(replicate * ceiling.shape[1] + smallest)
        if self._leaders and len(rows := np.flatnonzero(replicate == 0)):
            admitted[rows] = self._leaders.admits(bound[rows], smallest[rows], largest[rows])
        return admitted

    def segments(self) -> Segments:
        """The envelopes. Of the models that tie at one size, the first in formula order stands."""
        start, stop, _ = self._current_envelopes()
        models = self._best_models()
        models = models.take(~np.isnan(start.take(self._cells(models))))
        models = models.take(models.tie_order(-models.size, models.replicate))
        models = models.take(np.diff(self._cells(models), prepend=-1) != 0)
        return Segments(models, start.take(self._cells(models)), stop.take(self._cells(models)))

    def _current_envelopes(self) -> list[Floats]:
        if not self._envelopes:
            self._envelopes = [np.asarray(part) for part in _envelopes(self._best, self._reach)]
        return self._envelopes

    def _cells(self, models: Models) -> Integers:
        return models.replicate * self._best.shape[1] + models.size

    def _ties_best(self, models: Models) -> Flags:
        return models.loss <= self._best.take(self._cells(models)) + core.TIE_TOLERANCE

    def _best_models(self) -> Models:
        models = Models.join(self._found)
        return models.take(self._ties_best(models))

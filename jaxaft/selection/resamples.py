"""The weights of the resamples, made a group at a time so that memory does not grow with B."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from jaxaft import core
from jaxaft.design import Design, messages


@partial(jax.jit, static_argnames="rows")
def _draw(seed: int, replicates: NDArray[np.intp], rows: int) -> Array:
    key = jax.random.key(seed)
    return jax.vmap(lambda replicate: core.bootstrap_weights(key, replicate, rows))(replicates)


@dataclass(frozen=True)
class Resamples:
    """The case bootstrap, or the caller's own weights on the complete rows."""

    count: int
    rows: int
    seed: int
    weights: NDArray | None = None

    @classmethod
    def of(cls, bootstrap: int | ArrayLike, design: Design, seed: int) -> Self:
        rows = len(design.x)
        if isinstance(bootstrap, int | np.integer) and not isinstance(bootstrap, bool):
            if bootstrap < 0:
                raise ValueError(f"bootstrap={bootstrap} is negative. Give 0 for no resampling.")
            return cls(int(bootstrap), rows, seed)
        weights = _checked(bootstrap, design.complete)
        return cls(len(weights), rows, seed, weights)

    def groups(self, size: int) -> Iterator[NDArray[np.float64]]:
        """The weights of the original data and then of the resamples, `size` rows at a time."""
        for first in range(-1, self.count, size):
            start, stop = max(first, 0), min(first + size, self.count)
            group = np.ones((stop - first, self.rows))
            if self.weights is not None:
                group[start - first :] = self.weights[start:stop]
            elif start < stop:
                drawn = _draw(self.seed, np.arange(start, start + size), self.rows)
                group[start - first :] = np.asarray(drawn)[: stop - start]
            yield group


def _checked(bootstrap: ArrayLike, complete: NDArray[np.bool_]) -> NDArray:
    weights, rows = np.asarray(bootstrap), int(complete.sum())
    if weights.ndim != 2 or weights.dtype.kind not in "biuf":
        given = (
            repr(bootstrap) if weights.ndim == 0 else f"{weights.dtype} of shape {weights.shape}"
        )
        raise ValueError(
            f"bootstrap= takes a whole number of resamples or a (B, {rows}) array of row "
            f"weights, not {given}."
        )
    if weights.shape[1] not in (rows, len(complete)):
        either = f" or one for each of the {rows} complete rows" * (rows < len(complete))
        raise ValueError(
            f"bootstrap= has {weights.shape[1]} columns, but needs one for each of the "
            f"{len(complete)} rows of the data{either}. Each of its rows is one resample."
        )
    if weights.shape[1] != rows:
        weights = weights[:, complete]
    if (bad := ~(np.isfinite(weights) & (weights >= 0)).all(axis=1)).any():
        raise ValueError(
            f"bootstrap= has a negative, missing or infinite weight in its "
            f"{messages.rows(np.flatnonzero(bad))}. Give a weight of 0 to leave a row out."
        )
    if len(weights) and rows > 1 and np.allclose(weights.sum(axis=1), 1):
        raise ValueError(
            "The weights in bootstrap= sum to 1 in each resample, which would count as a single "
            f"observation against the penalty. Multiply them by the number of rows, {rows}."
        )
    return weights

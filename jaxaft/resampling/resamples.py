"""The weights of the resamples, made a group at a time so that memory does not grow with B."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from jaxaft import batching, core, messages
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.batching import sizes
from jaxaft.design import Design
from jaxaft.resampling.schemes import CASES, Scheme, unit_counts

_MAX_DRAWN_UNITS = 2**14


def _draw(seed: int, replicates: Integers, rows: int) -> Array:
    key = jax.random.key(seed)
    return jax.vmap(lambda replicate: core.bootstrap_weights(key, replicate, rows))(replicates)


@dataclass(frozen=True)
class Resamples:
    """A scheme's draws of rows, repeated rows or clusters; or the caller's own weights."""

    design: Design
    count: int
    seed: int
    own: NDArray | None = None
    scheme: Scheme = CASES
    is_partitionable: bool = True
    """False only for a selection that an earlier release saved under that setting of JAX."""

    @classmethod
    def of(cls, given: int | ArrayLike, design: Design, seed: int, *, option: str) -> Self:
        if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise ValueError(f"seed= takes a whole number from 0 up, not {seed!r}.")
        if isinstance(given, int | np.integer) and not isinstance(given, bool):
            if given < 0:
                raise ValueError(f"{option}={given} is negative. Give the number of resamples.")
            return cls(design, int(given), int(seed))
        own = _checked(given, design.complete, option)
        return cls(design, len(own), int(seed), own)

    @property
    def identity(self) -> Any:
        """A pytree of all that the resamples depend on, and of the rows that they weigh."""
        scheme, design = self.scheme, self.design
        draws = self.count, self.seed, self.own, scheme.kind, scheme.size, scheme.strata
        return draws, design.pooled, design.cluster, design.spec.weight_kind

    def groups(self, size: int, *, with_data: bool = False) -> Iterator[Floats]:
        """The pooled rows' weights, `size` at a time; `with_data`, after the data's own."""
        rows, reference = self.design.spec.rows, self.design.reference
        for first in range(-with_data, self.count, size):
            start, stop = max(first, 0), min(first + size, self.count)
            group = np.tile(self.design.pooled.weights, (stop - first, 1))
            if self.own is not None:
                group[start - first :, :rows] *= self.own[start:stop]
            elif start < stop:
                group[start - first :, :rows] = self._drawn(start, stop)
                if reference:
                    drawn = self._by_scheme(CASES, reference.weights, start, stop, 1)
                    group[start - first :, rows:] = drawn
            yield group

    def left_out(self, group: Floats) -> Floats:
        """The weight of the units that each resample of a group lacks."""
        design = self.design
        drawn, weights = group[:, : design.spec.rows], design.weights
        if self.own is not None or not design.spec.has_repeats:
            return weights * (drawn == 0)
        if self.scheme.kind == "subsample":
            return weights - drawn
        # Which of a row's units were drawn is not known, so this is the number expected.
        return weights * np.maximum(1 - 1 / weights, 0) ** drawn

    def _drawn(self, start: int, stop: int) -> NDArray:
        spec, units = self.design.spec, unit_counts(self.design)
        is_few = units.sum() <= max(_MAX_DRAWN_UNITS, 4 * spec.rows) and not (units % 1).any()
        if self.scheme.is_plain and is_few:
            total = int(units.sum())

            def draw(replicates: Integers) -> Array:
                with jax.threefry_partitionable(self.is_partitionable):
                    return batching.one_off(_draw, 2)(self.seed, replicates, total)

            drawn = batching.map_rows(draw, np.arange(start, stop), total, sizes.DRAWS_A_BLOCK)
            if units.sum() > len(units):
                # The very draws that the repeated rows would get.
                drawn = np.add.reduceat(drawn, (np.cumsum(units) - units).astype(np.intp), axis=1)
        else:
            drawn = self._by_scheme(self.scheme, units, start, stop)
        if spec.clusters:
            return drawn[:, self.design.cluster] * self.design.weights
        return drawn * self.design.weights if spec.weight_kind == "sampling" else drawn

    def _by_scheme(
        self, scheme: Scheme, units: NDArray, start: int, stop: int, *stream: int
    ) -> NDArray:
        rngs = (np.random.default_rng([self.seed, index, *stream]) for index in range(start, stop))
        return np.array([scheme.draw(rng, units) for rng in rngs])


def _checked(bootstrap: ArrayLike, complete: Flags, option: str) -> NDArray:
    weights, rows = np.asarray(bootstrap), int(complete.sum())
    if weights.ndim != 2 or weights.dtype.kind not in "biuf":
        given = f"{weights.dtype} of shape {weights.shape}" if weights.ndim else repr(bootstrap)
        raise ValueError(
            f"{option}= takes a whole number of resamples or a (B, {rows}) array of row "
            f"weights, not {given}."
        )
    if weights.shape[1] not in (rows, len(complete)):
        either = f" or one for each of the {rows} complete rows" if rows < len(complete) else ""
        raise ValueError(
            f"{option}= has {weights.shape[1]} columns, but needs one for each of the "
            f"{len(complete)} rows of the data{either}. Each of its rows is one resample."
        )
    # A copy, since a selection keeps it.
    weights = weights.copy() if weights.shape[1] == rows else weights[:, complete]
    if (bad := ~(np.isfinite(weights) & (weights >= 0)).all(axis=1)).any():
        raise ValueError(
            f"{option}= has a negative, missing or infinite weight in its "
            f"{messages.rows(np.flatnonzero(bad))}. A row that is not in a resample has a weight "
            "of 0 there."
        )
    if len(weights) and rows > 1 and np.allclose(weights.sum(axis=1), 1):
        raise ValueError(
            f"The weights in {option}= sum to 1 in each resample, which would count as a single "
            f"observation. Multiply them by the number of rows, {rows}."
        )
    return weights

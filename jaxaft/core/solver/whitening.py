"""Makes a model's columns orthogonal, where some of them nearly repeat each other.

The information squares the design's condition number. Two columns that differ by a part in 10⁶, or
by a part in 10³ in single precision, would look aliased, and the ascent would stop short.

It takes two passes of Gram–Schmidt. The first factors the design as QR, once for all fits. The
second works on R alone, for each fit's own mask and weights, and decides what is aliased.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import Tracer

from jaxaft.core.numerics import apply, cond, dot, in_any_lane, varying
from jaxaft.core.solver.columns import Columns, Recombined, total
from jaxaft.core.solver.coordinates import Coordinates
from jaxaft.core.solver.sweep import pivot_floor

# A column's rounding, as a share of its spread: 32 eps of its size, within these limits. The lower
# allows for text files of 15 digits. The upper keeps a column whose origin is very far away.
_ROUNDING_EPS, _LEAST_ROUNDING, _MOST_ROUNDING = 32, 1e-12, 1e-8
# The rounding of a sum of columns that was stored in single precision.
_SINGLE_ROUNDING = 3e-7
_BITS_BEYOND_SINGLE = 2**29 - 1
# With less than eps to this power left of its sum of squares, a column loses half of its digits.
_LEAST_SHARE_POWER = 0.45


def is_ill_conditioned(gram: Array) -> Array:
    """Whether the earlier columns leave too little of one. The last column is the time."""
    least = float(jnp.finfo(gram.dtype).eps) ** _LEAST_SHARE_POWER * jnp.diagonal(gram)

    def eliminate(index: Array, left: Array) -> Array:
        row = left[index] * (jnp.arange(len(left)) > index)
        return left - jnp.outer(row, row / jnp.where(left[index, index] > 0, left[index, index], 1))

    left = jnp.diagonal(lax.fori_loop(0, len(gram) - 2, eliminate, gram))
    return in_any_lane((left < least)[:-1].any())


def is_inflated(squares: Array, variances: Array, aliased: Array) -> Array:
    """The same question, from the diagonals of a Gram matrix and of its inverse."""
    is_large = squares * variances > float(jnp.finfo(squares.dtype).eps) ** -_LEAST_SHARE_POWER
    return in_any_lane((is_large | (aliased & (squares > 0))).any())


def whitening_if_needed(compute: Callable[[bool], tuple[Any, Array]], *inputs: Any) -> Any:
    """`compute(may_be_collinear)` gives a result, and whether it needed whitening.

    Whitening doubles the time to compile, so a call that is not traced first tries without.
    """
    if not any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(inputs)):
        result, is_needed = compute(False)
        if not (isinstance(is_needed, Tracer) or is_needed):
            return result
    return compute(True)[0]


def rounding_shares(columns: Any, distance: Any) -> tuple[Any, Any]:
    """By column, how much of its spread is rounding; and how much if it came in single precision.

    `distance` is a column's size over its spread. The arrays may be NumPy's.
    """
    shares = _ROUNDING_EPS * float(jnp.finfo(columns.dtype).eps) * distance
    if columns.dtype.itemsize < 8:
        return shares.clip(max=_MOST_ROUNDING**0.25), 0 * shares
    is_single = ((columns.view("uint64") & _BITS_BEYOND_SINGLE) == 0).all(axis=0)
    return shares.clip(_LEAST_ROUNDING, _MOST_ROUNDING), _SINGLE_ROUNDING * is_single


class Whitening(NamedTuple):
    is_needed: Array
    """The same in all lanes, so that a batch of well-conditioned designs skips the work."""
    rounding: Array
    single_rounding: Array

    @classmethod
    def of(cls, raw: Array, scaled: Columns, coordinates: Coordinates, is_known: Any) -> Self:
        centre, spread, _ = coordinates.location
        shares = rounding_shares(raw, jnp.maximum(jnp.abs(centre) / spread, 1))
        is_needed = is_known or is_ill_conditioned(scaled.gram(jnp.ones_like(raw[:, 0])))
        return cls(jnp.asarray(is_needed), *shares)

    def apply(
        self,
        columns: Columns,
        coordinates: Coordinates,
        counts: Array,
        ridge: Array | None,
        is_needed: Array,
    ) -> tuple[Recombined, Coordinates]:
        """The same model, in a basis that is orthogonal on the rows that count.

        `ridge` is any penalty's curvature. It ties the coefficients down as more rows would.
        """
        size, linear = len(self.rounding), coordinates.linear
        centre, spread, ones = coordinates.location
        identity, is_free = jnp.eye(size, dtype=centre.dtype), coordinates.free[linear]
        shared, factor = self._factorise(columns)
        # Without the intercept in the model, a column must get back what centring took from it.
        lacking = ones * spread * ~is_free
        recipes = identity + jnp.outer(centre / spread, lacking)
        start = coordinates.start[linear] / (1 + jnp.abs(recipes[-1, :-1]).sum() * is_free[-1])

        def orthogonalise() -> tuple[Array, Array]:
            gram, plain = shared.gram(counts.astype(centre.dtype)), dot(recipes, factor)
            squares, count = (dot(plain, gram) * plain).sum(axis=1), counts.sum(dtype=centre.dtype)

            def weigh(vector: Array) -> Array:
                penalty = 0 if ridge is None else ridge[linear]
                return jnp.append(apply(gram, vector[:size]), penalty * vector[size:])

            def divisor(index: Array, vector: Array, left: Array) -> Array:
                # A column carries the rounding of every column that went into it.
                noise = ((vector[size:] * self.rounding) ** 2 * squares).sum()
                noise += self.single_rounding[index] ** 2 * squares[index]
                noise += pivot_floor(gram.dtype) * (vector[:size] ** 2 * jnp.diagonal(gram)).sum()
                largest = jnp.abs(vector[:size]).sum() + jnp.sqrt(left / count)
                return jnp.where(is_free[index] & (left > jnp.abs(noise)), largest, 0)

            units, overlaps = _gram_schmidt(jnp.hstack([plain, recipes]), weigh, divisor)
            return units, dot(start, overlaps)

        as_they_are = jnp.hstack([identity, identity]), start
        inputs = shared, coordinates, counts, ridge
        units, start = cond(is_needed, orthogonalise, lambda: as_they_are, *inputs)
        start = coordinates.start.at[linear].set(start)
        recombined = Recombined(shared, units[:, :size].T, is_needed)
        return recombined, coordinates._replace(start=start, basis=units[:, size:].T)

    def _factorise(self, columns: Columns) -> tuple[Columns, Array]:
        """Q and R'. A column of which only rounding is left becomes 0 in Q."""
        values = columns.values
        eps = float(jnp.finfo(values.dtype).eps)
        identity = jnp.eye(values.shape[1], dtype=values.dtype)

        def divisor(index: Array, vector: Array, left: Array) -> Array:
            is_new = left > (2 * eps) ** 2 * total(values[:, index] ** 2)
            return jnp.where(is_new, jnp.abs(vector).max(), 0)

        def factorise() -> tuple[Columns, Array]:
            units, overlaps = _gram_schmidt(values.T, lambda vector: vector, divisor)
            shared = replace(columns, values=units.T)
            # A column of zeros stays itself, since a subclass of `Columns` may fill it in.
            overlaps += identity * ~overlaps.any(axis=1)
            return shared if columns.pairs is None else shared.with_pairs(), overlaps

        return cond(self.is_needed, factorise, lambda: (columns, identity), columns)


def _gram_schmidt(
    vectors: Array, weigh: Callable[[Array], Array], divisor: Callable[[Array, Array, Array], Array]
) -> tuple[Array, Array]:
    """Orthogonal units U and overlaps L with vectors = LU. The last, the time, stays as it is.

    The inner product of a and b is a · weigh(b). What is left of a vector is divided by its
    `divisor`, or dropped if that is 0.
    """
    size, places = len(vectors), jnp.arange(len(vectors))

    def add(index: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        def subtract(_: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            overlap = dot(units, weigh(sums[0])) * reciprocals
            return sums[0] - dot(overlap, units), sums[1] + overlap

        units, overlaps, reciprocals = state
        # The second pass takes out what rounding left of the first.
        vector, overlap = lax.fori_loop(0, 2, subtract, (vectors[index], 0 * reciprocals))
        length = divisor(index, vector, left := dot(weigh(vector), vector))
        return (
            units.at[index].set(jnp.where(length > 0, vector / length, 0)),
            overlaps.at[index].set(jnp.where(places == index, length, overlap)),
            jnp.where((places == index) & (length > 0), length**2 / left, reciprocals),
        )

    first = vectors, jnp.eye(size, dtype=vectors.dtype), jnp.zeros(size, vectors.dtype)
    return lax.fori_loop(0, size - 1, add, varying(first, weigh(vectors[0]), vectors))[:2]

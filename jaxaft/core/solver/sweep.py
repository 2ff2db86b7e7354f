"""Newton's linear system, solved and inverted by Gauss-Jordan sweeps.

LAPACK cannot pass over an aliased column, and its batched calls are slower than this on small
matrices (and can hang when two threads make them at once).
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxaft.core.numerics import pick, varying


class Step(NamedTuple):
    """The step H⁻¹g and the decrement g'H⁻¹g. Skipped columns are 0 in `step` and `inverse`."""

    step: Float[Array, " k"]
    decrement: Float[Array, ""]
    inverse: Float[Array, "k k"]
    skipped: Bool[Array, " k"]


def pivot_floor(dtype: jnp.dtype) -> float:
    """A column is aliased if the earlier ones leave less than this share of its sum of squares."""
    return float(jnp.finfo(dtype).eps) ** 0.75


@jax.custom_batching.custom_vmap
def sweep(information: Array, gradient: Array, free: Array, noise: Array) -> Step:
    """Solve over the `free` columns. Any axes after a problem's own are batch axes.

    A flat column is skipped if its squared slope is within the pivots' floor of its `noise`.
    """
    size = len(gradient)
    floor = pivot_floor(gradient.dtype)
    batch_axes = (1,) * (gradient.ndim - 1)
    position = jnp.arange(size + 1).reshape(-1, *batch_axes)
    identity = position[:-1, None] == position[None, :-1]

    # A unit diagonal makes every pivot a share, whatever the column's units.
    diagonal = jnp.abs(pick(lax.collapse(information, 0, 2), range(0, size**2, size + 1), axis=0))
    unit = jnp.where(free, lax.rsqrt(diagonal + jnp.finfo(diagonal.dtype).tiny ** 0.5), 0)
    border = gradient * unit
    rows = jnp.concatenate([information * unit[:, None] * unit[None], border[:, None]], axis=1)

    def plan(rows: Array, column: Array) -> tuple[Array, Array]:
        at = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
        row = at(rows, column)
        pivot = jnp.abs(at(row, column))
        # An aliased column has no slope either. A flat but sloping direction must be followed.
        skip = (pivot < floor) & (row[-1] ** 2 <= floor * at(noise, column))
        pivot = jnp.maximum(pivot, floor)
        return jnp.where(position == column, pivot - 1, row), jnp.where(skip, 0, 1 / pivot)

    # Each sweep is planned one pass before it is applied. Planned in the same pass, XLA fuses
    # the two, divides once per element, and runs ten times slower on CPU.
    def eliminate(column: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        rows, row, reciprocal, decrement, swept = state
        rows = rows - (row[:-1] * reciprocal)[:, None] * row[None]
        swept = swept | ((position[:-1] == column) & (reciprocal > 0))
        return rows, *plan(rows, column + 1), decrement + row[-1] ** 2 * reciprocal, swept

    state = rows, *plan(rows, jnp.int32(0)), jnp.zeros_like(gradient[0]), jnp.zeros_like(free)
    rows, _, _, decrement, swept = lax.fori_loop(0, size, eliminate, varying(state, state))

    unit = jnp.where(swept, unit, 0)
    # Sweeping by rank-one updates leaves 2I − H⁻¹.
    inverse = (2 * identity - rows[:, :-1]) * unit[:, None] * unit[None]
    return Step(rows[:, -1] * unit, decrement, inverse, free & ~swept)


@sweep.def_vmap
def _sweep_batch(count: int, batched: list[bool], *args: Array) -> tuple[Step, Step]:
    # With the batch last, the sweeps vectorise across problems, however small each one is.
    lanes_last = [
        jnp.moveaxis(arg, 0, -1) if has_batch else jnp.repeat(arg[..., None], count, axis=-1)
        for arg, has_batch in zip(args, batched, strict=True)
    ]
    result = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), sweep(*lanes_last))
    return result, jax.tree.map(lambda _: True, result)

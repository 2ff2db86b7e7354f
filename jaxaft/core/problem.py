"""The data in the coordinates where the likelihood is concave and well scaled.

The solver's parameter θ holds (β/σ, 1/σ) for centred and scaled columns, so that the rows'
standardised residuals are linear in it: z = design @ θ.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxaft.core.distributions import Distribution
from jaxaft.core.likelihood import Params
from jaxaft.core.response import Response

_MAX_PAIR_PRODUCTS = 2**22
_CENTRE_SAMPLE = 63
_START_REACH = 2.5


class Problem(NamedTuple):
    """All that the fits of one data set share, whatever their masks and weights."""

    design: Float[Array, "n k"]
    """(columns − centre)/spread for the columns of −x and then log t; at most 1 in size."""
    pairs: Float[Array, "n m"] | None
    """Each row's products of column pairs, so that a tile's Hessians are one matrix product."""
    y: Response
    centre: Float[Array, " k"]
    spread: Float[Array, " k"]
    intercept: Bool[Array, " k"]
    """Marks the first constant column. Without one, nothing is centred."""
    start: Float[Array, " k"]
    """A θ that is safe for every mask and every weight vector."""


@partial(jax.jit, static_argnames="dist")
def prepare(x: Array, y: Response, dist: Distribution, offset: Array | None = None) -> Problem:
    """Standardise finite data. It takes no weights, so that the result is shared under vmap."""
    columns = jnp.column_stack([-x, y.log_time if offset is None else y.log_time - offset])
    rows, size = columns.shape
    is_location = jnp.arange(size) < size - 1
    constant = (columns == columns[0]).all(axis=0) & (columns[0] != 0) & is_location
    intercept = constant & (jnp.arange(size) == constant.argmax())

    # A median, because an outlier would drag a mean far from the rows that a resample keeps.
    sample = jnp.sort(columns[:: -(-rows // _CENTRE_SAMPLE)], axis=0)
    centre = jnp.where(constant.any() & ~intercept, sample[len(sample) // 2], 0)
    spread = jnp.abs(columns - centre).max(axis=0)
    spread = jnp.where(spread > 0, spread, 1)
    design = (columns - centre) / spread

    pairs = None
    if rows * size * (size + 1) // 2 <= _MAX_PAIR_PRODUCTS:
        with jax.ensure_compile_time_eval():
            left, right = _pair_columns(size)
        pairs = design[:, left] * design[:, right]

    precision = _START_REACH if dist.fixed_scale is None else spread[-1] / dist.fixed_scale
    # Newton's method comes down an exponential slowly, so no row starts far up it.
    excess = jnp.maximum(precision * design[:, -1].max() - _START_REACH, 0)
    start = jnp.where(is_location, -excess * intercept * design[0], precision)
    return Problem(design, pairs, y, centre, spread, intercept, start)


def _pair_columns(size: int) -> tuple[Array, Array]:
    left, right = zip(*((i, j) for i in range(size) for j in range(i + 1)), strict=True)
    return jnp.asarray(left), jnp.asarray(right)


def weighted_gram(problem: Problem, weights: Array) -> Float[Array, "k k"]:
    """design' diag(weights) design."""
    design = problem.design
    if problem.pairs is None:
        return jnp.matmul(design.T * weights, design, precision="highest")
    index = jnp.arange(design.shape[1])
    high, low = jnp.maximum(index, index[:, None]), jnp.minimum(index, index[:, None])
    return jnp.matmul(weights, problem.pairs, precision="highest")[high * (high + 1) // 2 + low]


def to_params(problem: Problem, theta: Array) -> Params:
    """β and log σ in the data's own units."""
    slope = theta / problem.spread
    constant = problem.design[0] * problem.spread
    shift = (slope * problem.centre).sum() / jnp.where(problem.intercept, constant, 1)
    slope -= jnp.where(problem.intercept, shift, 0)
    return Params(slope[:-1] / slope[-1], -jnp.log(slope[-1]))

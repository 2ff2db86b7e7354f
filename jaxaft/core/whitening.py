"""Makes a model's columns orthogonal, for designs whose columns nearly repeat each other.

The information squares the design's condition number. Two columns that differ by a part in 10⁶
would look aliased in some steps and not in others, and the ascent would stop short.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxaft.core.numerics import dot
from jaxaft.core.problem import Problem


def whiten(problem: Problem, weights: Array, in_model: Array | None = None) -> Problem:
    """The same model, in a `basis`. A problem with no `resolution` has no need of one.

    A column that is out of the model, or that earlier ones give to within the resolution on the
    rows that count, stays as it is, and so does the time.
    """
    if problem.resolution is None:
        return problem
    design, size, counts = problem.design, problem.design.shape[1], weights > 0
    identity, least = jnp.eye(size, dtype=design.dtype), problem.resolution**2
    squares = dot(counts.astype(design.dtype), design**2)
    wanted = jnp.ones(size - 1, bool) if in_model is None else in_model

    def add(index: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        (units, recipes), column, recipe = found, design[:, index], identity[index]
        # The second pass takes out what rounding left of the first.
        for _ in range(2):
            overlap = dot(units, column * counts)
            column, recipe = column - dot(overlap, units), recipe - dot(overlap, recipes)
        left = dot(column * counts, column)
        # It carries the rounding of every column that went into it.
        is_new = left > least * (recipe**2 * squares).sum()
        unit = jnp.where(wanted[index] & is_new, lax.rsqrt(left), 0)
        return units.at[index].set(column * unit), recipes.at[index].set(recipe * unit)

    units, recipes = lax.fori_loop(0, size - 1, add, (0 * design.T, 0 * identity))
    # No entry of the design may exceed 1.
    largest = jnp.abs(units * counts).max(axis=1)
    design, basis = (
        jnp.where(largest > 0, new.T / largest, old)
        for new, old in ((units, design), (recipes, identity))
    )
    coordinates = problem.coordinates._replace(basis=basis)
    return problem._replace(design=design, pairs=None, coordinates=coordinates)


def unwhiten(problem: Problem, theta: Array, inverse: Array) -> tuple[Array, Array]:
    """θ and the inverse information, for the columns as they were."""
    if (basis := problem.coordinates.basis) is None:
        return theta, inverse
    whole = jnp.eye(len(theta), dtype=theta.dtype).at[: len(basis), : len(basis)].set(basis)
    return dot(whole, theta), dot(dot(whole, inverse), whole.T)

"""Derivatives of a maximum in the data, to any order, by the implicit function theorem.

The solver runs on inputs whose derivatives are stopped. Its result is then tied back to the inputs
by rules that cost nothing unless a derivative is taken.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxaft.core.numerics import dot
from jaxaft.core.solver.kernel import Expansion


class Maximum(NamedTuple):
    theta: Array
    value: Array
    inverse: Array
    """Of the information, over the free directions."""


def attach(
    expand: Callable[[Any, Array], Expansion], inputs: Any, found: Maximum, succeeded: Array
) -> tuple[Any, Maximum]:
    """The inputs, and `found` as the maximum of `expand(inputs, θ)`, which closes over no array.

    After a failure both have derivatives of 0, so that masking it leaves a batch's gradient finite.
    """
    gated = jax.tree.map(partial(_gate, succeeded), inputs)
    return gated, jax.tree.map(partial(_gate, succeeded), _maximum(expand, gated, found))


def _gate(is_open: Array, values: Array) -> Array:
    return jnp.where(is_open, values, lax.stop_gradient(values))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _maximum(expand: Callable[[Any, Array], Expansion], inputs: Any, found: Maximum) -> Maximum:
    return found


def _maximum_jvp(expand: Any, primals: tuple, tangents: tuple) -> tuple[Maximum, Maximum]:
    found = _maximum(expand, *primals)
    (leaves, structure), changes = jax.tree.flatten(primals[0]), jax.tree.leaves(tangents[0])
    # Carrying zeros through the design would cost as much as the derivative that is wanted.
    moving = {i: change for i, change in enumerate(changes) if not isinstance(change, SymbolicZero)}

    def at(moved: dict[int, Array], theta: Array) -> Expansion:
        inputs = jax.tree.unflatten(structure, (dict(enumerate(leaves)) | moved).values())
        return expand(inputs, theta)

    start = {i: leaves[i] for i in moving}
    _, direct = jax.jvp(partial(at, theta=found.theta), (start,), (moving,))
    step = dot(found.inverse, direct.gradient)
    _, whole = jax.jvp(at, (start, found.theta), (moving, step))
    bend = -dot(dot(found.inverse, whole.information), found.inverse)
    return found, Maximum(step, direct.value, bend)


_maximum.defjvp(_maximum_jvp, symbolic_zeros=True)

"""Resamples as weight vectors."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int


@partial(jax.jit, static_argnames="rows")
def bootstrap_weights(key: Array, replicate: ArrayLike, rows: int) -> Int[Array, " rows"]:
    """How often the case bootstrap draws each row in one replicate.

    The draws depend on `key` and the replicate's index alone, so not on how replicates are
    batched, nor on whether 64-bit types are enabled.

    Examples
    --------
    >>> import jax
    >>> from jaxaft import core
    >>> int(core.bootstrap_weights(jax.random.key(0), 7, 30).sum())
    30
    """
    key = jax.random.fold_in(key, replicate)
    draws = jax.random.randint(key, (rows,), 0, rows, dtype=jnp.int32)
    return jnp.zeros(rows, jnp.int32).at[draws].add(1)

"""Runs one large problem through its rows in blocks of a fixed shape, on all cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np

from jaxaft.batching import devices
from jaxaft.batching.compiling import LITTLE_WORK
from jaxaft.batching.layout import pad, power_of_two
from jaxaft.batching.settings import own_settings

Result = TypeVar("Result")
# The work in a block. More rows get a larger one, which hides the dispatch.
_BLOCK_WORK = LITTLE_WORK, 2**15, 2**19


def in_parallel(work: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """`work(item)` for each item, in order, in float64 and on the caller's default device."""
    default = jax.default_device.value

    def run(item: Any) -> Result:
        # These settings are per thread.
        with own_settings(), jax.default_device(default):
            return work(item)

    with ThreadPoolExecutor(devices.workers(), thread_name_prefix="jaxaft") as pool:
        return list(pool.map(run, items))


def block_at(rows: Any, start: int, block: int) -> Any:
    """A pytree's rows from `start`, repeated to fill the block. Scalars are left as they are."""
    span, fill = slice(start, start + block), partial(pad, length=block, repeat=True)
    return jax.tree.map(lambda leaf: fill(leaf[span]) if np.ndim(leaf) else leaf, rows)


def map_rows(function: Callable, rows: Any, work_per_row: int, block_work: int = 0) -> Any:
    """Apply a compiled function, which treats each row alone, to a pytree of one or more rows.

    With `block_work`, one shape of block serves any number of rows.
    """
    count = max(len(leaf) for leaf in jax.tree.leaves(rows) if np.ndim(leaf))
    least, usual, most = (power_of_two(work / work_per_row, 1, work // 16) for work in _BLOCK_WORK)
    block = least if count * work_per_row <= LITTLE_WORK else usual if count <= most else most
    block = power_of_two(block_work / work_per_row, 1, 1024) if block_work else block
    with own_settings():
        first = jax.device_get(function(block_at(rows, 0, block)))
    results = jax.tree.map(lambda leaf: np.empty((count, *leaf.shape[1:]), leaf.dtype), first)

    def store(start: int) -> None:
        values = function(block_at(rows, start, block)) if start else first
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(values), strict=True):
            whole[start : start + block] = np.asarray(part)[: count - start]

    store(0)
    in_parallel(store, range(block, count, block))
    return results

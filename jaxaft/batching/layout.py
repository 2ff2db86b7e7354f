"""The fixed shapes that problems are padded to, so that one compilation serves many."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxaft.batching import devices

_CPU_TILE_BYTES = 2**19
_CPU_CALL_PROBLEMS = 2**11
_CPU_CALL_BYTES = 2**24
# A lane's temporaries take about ten times its own bytes, and two tiles run at once.
_ACCELERATOR_TILE_SHARE = 1 / 128
_ACCELERATOR_LANES = 2**14
# What a tile may take of an accelerator's memory, by the compiler's own count.
_MEASURED_TILE_SHARE = 1 / 8
# A small batch gets a tile that is smaller by one of these factors. Each size must be compiled.
_TILE_DIVISORS = 1, 8, 64


class Layout(NamedTuple):
    """Problems are vmapped `tile` at a time, and one compiled call loops over `call` of them."""

    tile: int
    call: int

    def spans(self, count: int, ways: int) -> list[tuple[int, int]]:
        """Split problems evenly into calls of whole tiles, a multiple of `ways` if possible."""
        calls = ways * -(-count // (ways * self.call))
        step = self.tile * -(-count // (calls * self.tile))
        return [(start, min(start + step, count)) for start in range(0, count, step)]


def power_of_two(target: float, low: int, high: int) -> int:
    """The largest power of two up to `target`, held between `low` and `high`."""
    return min(max(2 ** (max(int(target), 1).bit_length() - 1), low), high)


def choose_layout(bytes_per_problem: int, *, shares_data: bool = True) -> Layout:
    """On CPU a tile must stay in cache. An accelerator wants as many lanes as memory allows."""
    if devices.is_accelerated():
        lanes = _ACCELERATOR_TILE_SHARE * devices.memory() / bytes_per_problem
        tile = power_of_two(lanes, 1, _ACCELERATOR_LANES)
        return Layout(tile, tile)
    # Larger problems miss the cache anyway, and a few lanes then share each read of the data.
    least = power_of_two(64 * _CPU_TILE_BYTES / bytes_per_problem, 1, 32 if shares_data else 1)
    tile = power_of_two(_CPU_TILE_BYTES / bytes_per_problem, least, 128)
    # Several tiles a call hide the dispatch; few enough of them keep Ctrl-C prompt.
    return Layout(tile, power_of_two(_CPU_CALL_BYTES / bytes_per_problem, tile, _CPU_CALL_PROBLEMS))


def fit_to_accelerators(planned: Layout, count: int, measure: Callable[[int], float]) -> Layout:
    """One tile a call: the largest that memory holds, and that each device's share half fills.

    `measure` gives the bytes that a tile of so many lanes takes.
    """
    *larger, smallest = (max(planned.tile // divisor, 1) for divisor in _TILE_DIVISORS)
    share = count / len(devices.chosen())
    wanted = next((tile for tile in larger if tile <= 2 * share), smallest)
    room = _MEASURED_TILE_SHARE * devices.memory() / max(measure(smallest), 1)
    tile = power_of_two(room * smallest, 1, wanted)
    return Layout(tile, tile)


def padded_rows(rows: int, sizes_per_doubling: int) -> int:
    """Round a row count up to one of a few sizes."""
    step = max(2 ** ((rows - 1).bit_length() - 1) // sizes_per_doubling, 8)
    return int(-(-rows // step) * step)


def pad(array: NDArray, length: int, *, repeat: bool = False) -> NDArray:
    """Lengthen the first axis with zeros, or by repeating the rows."""
    if len(array) == length:
        return array
    if repeat:
        return array[np.arange(length) % len(array)]
    padded = np.zeros((length, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded

"""R of a design's QR factors. It has the same angles and null space, and needs no copy of it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jaxaft.arrays import Flags, Floats
from jaxaft.batching import sizes


def blocks(x: Floats, rows: Flags | None = None) -> Iterator[Floats]:
    """Of all the rows, or of those that are flagged."""
    # With fewer rows than columns in a block, most of the work would go on the triangle itself.
    step = max(sizes.CACHED_CELLS // max(x.shape[1], 1), x.shape[1])
    for start in range(0, len(x), step):
        block = x[start : start + step]
        yield block if rows is None else block[rows[start : start + step]]


def triangle(parts: Iterable[Floats]) -> Floats:
    """Of one or more blocks of rows."""
    result: Any = None
    for part in parts:
        result = np.linalg.qr(part if result is None else np.vstack([result, part]), mode="r")
    return result


def largest(x: Floats, rows: Flags | None = None) -> Floats:
    """Each column's largest size."""
    return np.max([np.abs(block).max(axis=0, initial=0) for block in blocks(x, rows)], axis=0)

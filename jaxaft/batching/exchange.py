"""Sends plain data to every process of `jax.distributed`. Nothing that arrives can run as code."""

import io
import json
from typing import Any

import jax
import numpy as np

from jaxaft.batching.layout import pad


def gather(tree: Any) -> list[Any]:
    """Each process's nested dicts and sequences of arrays, numbers and text."""
    from jax.experimental.multihost_utils import process_allgather

    content = np.frombuffer(pack(tree), np.uint8)
    lengths = process_allgather(np.int32(len(content)))
    # A few lengths serve every call, since each compiles.
    padded = process_allgather(pad(content, 2 ** int(lengths.max()).bit_length()))
    return [unpack(row[:size].tobytes()) for row, size in zip(padded, lengths, strict=True)]


def pack(tree: Any) -> bytes:
    """The leaves as arrays, and a JSON outline that has each one's number in its place."""
    leaves, structure = jax.tree.flatten(tree)
    outline, file = json.dumps(jax.tree.unflatten(structure, range(len(leaves)))), io.BytesIO()
    np.savez(file, *leaves, outline=outline)
    return file.getvalue()


def unpack(content: bytes) -> Any:
    """Sequences come back as lists."""
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:

        def read(number: int) -> Any:
            array = arrays[f"arr_{number}"]
            return array if array.ndim else array.item()

        return jax.tree.map(read, json.loads(arrays["outline"].item()))

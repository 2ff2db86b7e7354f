"""Shares jobs among the processes of `jax.distributed`, and gives each of them every result."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice, zip_longest
from typing import Any, TypeVar

import jax
import numpy as np

from jaxaft.batching.digests import digest
from jaxaft.batching.jobs import Job, run_jobs
from jaxaft.batching.layout import pad

Result = TypeVar("Result")
_IS_ALONE = ContextVar("is_alone", default=False)


@contextmanager
def single_process() -> Iterator[None]:
    """Under `jax.distributed`, lets one process resample or simulate without the others.

    Examples
    --------
    >>> import jaxaft
    >>> with jaxaft.single_process():
    ...     boot = jaxaft.size_biased_regression("t ~ 1", {"t": [1.0, 2, 4]}).bootstrap(10)
    >>> len(boot.draws)
    10
    """
    token = _IS_ALONE.set(True)
    try:
        yield
    finally:
        _IS_ALONE.reset(token)


def share_jobs(jobs: Iterable[Job[Result]], identity: Callable[[], Any]) -> list[Result]:
    """`run_jobs`. If the processes' identities differ, so do their jobs, and each runs its own."""
    count = jax.process_count()
    if count == 1 or _IS_ALONE.get() or len(set(_gather(digest(identity())))) > 1:
        return run_jobs(jobs)
    try:
        own: Any = run_jobs(islice(jobs, jax.process_index(), None, count))
    except Exception as error:
        # The others are waiting, and must fail too.
        own = error
    parts = _gather(own)
    for part in parts:
        if isinstance(part, Exception):
            raise part
    return list(chain.from_iterable(zip_longest(*parts)))[: sum(map(len, parts))]


def _gather(value: Any) -> list[Any]:
    from jax.experimental.multihost_utils import process_allgather

    content = np.frombuffer(pickle.dumps(value), np.uint8)
    lengths = process_allgather(np.int32(len(content)))
    # A few lengths serve every call, since each compiles.
    padded = process_allgather(pad(content, 2 ** int(lengths.max()).bit_length()))
    return [pickle.loads(row[:size].tobytes()) for row, size in zip(padded, lengths, strict=True)]

"""Shares jobs among the processes of `jax.distributed`, and gives each of them every result."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice, zip_longest
from typing import Any, TypeVar

import jax

from jaxaft.batching.digests import digest
from jaxaft.batching.exchange import gather
from jaxaft.batching.jobs import Job, run_jobs
from jaxaft.errors import BudgetError, FitError

Result = TypeVar("Result")
_IS_ALONE = ContextVar("is_alone", default=False)
# Another process's error is raised as the first of these that it is, so that all catch it alike.
_ERRORS = BudgetError, FitError, ValueError, OSError, MemoryError, RuntimeError, Exception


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


def share_jobs(
    jobs: Iterable[Job[Result]],
    identity: Callable[[], Any],
    read: Callable[[Any], Result] = lambda plain: plain,
    write: Callable[[Result], Any] = lambda result: result,
) -> list[Result]:
    """`run_jobs`. If the processes' identities differ, so do their jobs, and each runs its own.

    A result travels as the plain data that `write` gives, and `read` puts it together again.
    """
    count = jax.process_count()
    if count == 1 or _IS_ALONE.get() or len(set(gather(digest(identity())))) > 1:
        return run_jobs(jobs)
    try:
        own = run_jobs(islice(jobs, jax.process_index(), None, count))
    except Exception as error:
        # The others are waiting, and must fail too.
        kind = next(i for i, known in enumerate(_ERRORS) if isinstance(error, known))
        gather({"kind": kind, "text": str(error)})
        raise
    parts = gather({"results": list(map(write, own))})
    for index, part in enumerate(parts):
        if "results" not in part:
            raise _ERRORS[part["kind"]](f"In process {index}: {part['text']}")
    results = [part["results"] for part in parts]
    in_order = list(chain.from_iterable(zip_longest(*results)))[: sum(map(len, results))]
    return list(map(read, in_order))

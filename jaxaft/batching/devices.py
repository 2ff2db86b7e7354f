"""The devices that the frame layer computes on, and what it may ask of them."""

import os
import sys
from typing import Any

import jax

# Some backends do not report their memory. Few cards that JAX supports have less than this.
_LEAST_MEMORY = 2**32


def chosen() -> list[Any]:
    """The device that `jax.default_device` names; or else all local ones, of any named platform.

    The setting is per thread, so ask in the caller's.
    """
    default = jax.default_device.value
    return jax.local_devices(backend=default) if isinstance(default, str | None) else [default]


def is_accelerated() -> bool:
    return chosen()[0].platform != "cpu"


def memory() -> int:
    """The bytes that JAX may use on each accelerator."""
    reports = (device.memory_stats() or {} for device in chosen())
    return min(report.get("bytes_limit", _LEAST_MEMORY) for report in reports)


def workers() -> int:
    """A thread per core; or two for each accelerator, which keep it fed."""
    return 2 * len(chosen()) if is_accelerated() else max(_usable_cores(), len(chosen()))


def _usable_cores() -> int:
    """Under taskset or Slurm, fewer than the machine has. Only Linux can say."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

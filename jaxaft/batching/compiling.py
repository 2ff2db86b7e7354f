"""How hard the compiler works. Most jobs take less time to run than to compile.

The effort depends on the job alone, never on earlier calls, so a call repeats to the last bit.
"""

import inspect
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax

from jaxaft.batching.digests import digest
from jaxaft.batching.layout import is_accelerated
from jaxaft.batching.settings import own_settings
from jaxaft.core.programs import Programs

_LEVEL = "xla_backend_optimization_level"
QUICK_COMPILE: dict[str, Any] = {_LEVEL: 1, "xla_cpu_parallel_codegen_split_count": 2}
if jax.__version_info__ < (0, 11):
    # This halves the wait, but would slow a tile down.
    QUICK_COMPILE["xla_cpu_use_fusion_emitters"] = False
# Up to this, a job is not optimised. It then compiles 3 times as fast, and runs a third as fast.
LITTLE_WORK = 2**13
# A whole study's fits and predictions need a few dozen programs, of 30 to 350 memory maps each.
_ONE_OFF = Programs(most=48)
# A selection needs up to three kernels for each distribution, each of hundreds of maps.
_KERNELS = Programs(most=24)


def one_off(function: Callable, *static: int, work: float = math.inf) -> Callable:
    """`jit`, for a job that computes about `work` values."""
    return _one_off(function, static, work <= LITTLE_WORK)


@cache
def _one_off(function: Callable, static: tuple[int, ...], is_little: bool) -> Callable:
    options = QUICK_COMPILE | {_LEVEL: 0} if is_little else QUICK_COMPILE
    return _jit(_ONE_OFF, function, static, options)


@cache
def repeated(function: Callable, *static: int) -> Callable:
    """`jit`, for a kernel. The higher levels add a fifth to the wait, and nothing to its speed."""
    return _jit(_KERNELS, function, static, {_LEVEL: 1})


def fingerprint(function: Callable, *arguments: Any) -> str:
    """Of what the user's function computes now, with whatever variables it reads.

    Compiled code is kept by the function's identity, which a change to those leaves as it was.
    """
    with own_settings():
        # JAX would reuse its trace of the function itself.
        traced = jax.jit(partial(function)).trace(*arguments)
        return digest((traced.lower().as_text(), traced.jaxpr.consts))


def _jit(
    programs: Programs, function: Callable, static: tuple[int, ...], on_cpu: dict[str, Any]
) -> Callable:
    names = list(inspect.signature(function).parameters)
    options = {} if is_accelerated() else on_cpu
    return programs.jit(function, [names[place] for place in static], compiler_options=options)

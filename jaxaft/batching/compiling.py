"""How hard the compiler works. Most jobs take less time to run than to compile.

The effort depends on the job alone, never on earlier calls, so a call repeats to the last bit.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

from jaxaft.batching.layout import is_accelerated

_LEVEL = "xla_backend_optimization_level"
QUICK_COMPILE: dict[str, Any] = {_LEVEL: 1, "xla_cpu_parallel_codegen_split_count": 2}
if jax.__version_info__ < (0, 11):
    # This halves the wait, but would slow a tile down.
    QUICK_COMPILE["xla_cpu_use_fusion_emitters"] = False


@cache
def one_off(function: Callable, *static: int, is_small: bool = False) -> Callable:
    """`jit`. A small job is not optimised: it compiles 3 times as fast, and runs a third as."""
    return _jit(function, static, QUICK_COMPILE | {_LEVEL: 0} if is_small else QUICK_COMPILE)


@cache
def repeated(function: Callable, *static: int) -> Callable:
    """`jit`, for a kernel. The higher levels add a fifth to the wait, and nothing to its speed."""
    return _jit(function, static, {_LEVEL: 1})


def _jit(function: Callable, static: tuple[int, ...], on_cpu: dict[str, Any]) -> Callable:
    options = {} if is_accelerated() else on_cpu
    return jax.jit(function, static_argnums=static, compiler_options=options)

"""`jit` with a bound on the compiled code that is kept.

JAX keeps thousands of programs, each with up to several hundred memory maps. Linux allows a process
65,530 maps, and XLA crashes when they run out. `jax.clear_caches` would free the caller's too.
"""

import inspect
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial, wraps
from typing import Any, TypeVar, cast

import jax

Function = TypeVar("Function", bound=Callable[..., Any])


class Programs:
    """Keeps the programs that were used last. JAX frees the others with their function objects."""

    def __init__(self, most: int) -> None:
        self._slot: Callable[[Hashable], list[Any]] = lru_cache(most)(lambda _: [])
        self._lock = threading.Lock()

    def jit(self, function: Function, static: Sequence[str] = (), **options: Any) -> Function:
        """`static` names the arguments that are part of the program."""
        names = list(inspect.signature(function).parameters)

        def new_jit() -> Any:
            return jax.jit(partial(function), static_argnames=static, **options)

        def find(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(names, args, strict=False)) | kwargs
            fixed = tuple(given.pop(name, None) for name in static)
            leaves, structure = jax.tree.flatten(given)
            types = ((getattr(a, "shape", None), getattr(a, "dtype", type(a))) for a in leaves)
            key: Any = find, fixed, structure, *types
            with self._lock:
                if not (slot := self._slot(key)):
                    slot.append(new_jit())
            return slot[0]

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return find(*args, **kwargs)(*args, **kwargs)

        # Not under JAX's names, such as `lower`: vmap would copy them, and so be passed over.
        cast(Any, call).find_program = find
        return cast(Function, call)


# With the frame layer's programs, these stay well within the maps.
_CORE = Programs(most=24)


def jit(*static: str) -> Callable[[Function], Function]:
    """The decorator of the core's own functions."""
    return partial(_CORE.jit, static=static)

"""Checks arrays' shapes when tracing. Broadcasting would turn an (n, 1) column into n × n terms."""

from typing import Any

import jax.numpy as jnp


def check_shape(name: str, value: Any, *allowed: tuple[int, ...]) -> None:
    """A value of None is absent, and passes."""
    if value is None or (shape := jnp.asarray(value).shape) in allowed:
        return
    is_column = len(shape) > 1 and shape[-1] == 1 and shape[:-1] in allowed
    remedy = " Take its one column, as with [:, 0]." if is_column else ""
    wanted = " or ".join(map(str, dict.fromkeys(allowed)))
    raise ValueError(f"{name} must have shape {wanted}, not {shape}.{remedy}")


def check_alike(**values: Any) -> None:
    """They may broadcast to the shape of one of them, but not to a larger."""
    shapes = {name: jnp.asarray(value).shape for name, value in values.items() if value is not None}
    if jnp.broadcast_shapes(*shapes.values()) not in shapes.values():
        found = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"The shapes must agree, but {found}. Flatten any column, as with [:, 0].")

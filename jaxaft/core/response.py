"""What was observed of each row's time."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float


class Response(NamedTuple):
    """Observed times, as a pytree with one entry per row. Build it with `right_censored`."""

    log_time: Float[Array, " n"]
    event: Bool[Array, " n"]


def right_censored(time: ArrayLike, event: ArrayLike) -> Response:
    """Times that end in the event, or that the event is only known to come after.

    Parameters
    ----------
    time : (n,) array
        Positive and finite.
    event : (n,) array
        True or 1 for an event, False or 0 for a censored time. Any other flag makes the row's
        time NaN, so that a fit reports `Status.INVALID_DATA` instead of guessing.

    Examples
    --------
    >>> from jaxaft import core
    >>> core.right_censored([2.0, 3.0], [1, 0]).event.tolist()
    [True, False]
    """
    time, event = jnp.broadcast_arrays(jnp.asarray(time), jnp.asarray(event))
    is_flag = (event == 0) | (event == 1)
    return Response(jnp.where(is_flag, jnp.log(time), jnp.nan), event == 1)

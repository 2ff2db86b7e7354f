"""Damped Newton ascent for one problem."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxaft.core.kernel import Expansion, rounding
from jaxaft.core.status import Status
from jaxaft.core.sweep import Solve, pivot_floor, solve

MAX_ITERATIONS = 300
_SUFFICIENT_GAIN = 1e-4
_BACKTRACK = 0.25


class Solution(NamedTuple):
    """Where the ascent stopped, in the solver's coordinates."""

    theta: Float[Array, " k"]
    loglik: Float[Array, ""]
    status: Int[Array, ""]
    iterations: Int[Array, ""]
    last: Solve
    """The final step, which `theta` and `loglik` already include."""
    aliased: Bool[Array, " k"]
    """The free columns that were skipped in every step."""


class _State(NamedTuple):
    theta: Array
    value: Array
    step: Array
    decrement: Array
    fraction: Array
    confirmed: Array
    iterations: Array
    last: Solve
    aliased: Array


def maximise(
    expand: Callable[[Array], Expansion],
    start: Array,
    free: Array,
    weights: Array,
    *,
    max_iterations: ArrayLike = MAX_ITERATIONS,
    confirmations: int = 1,
) -> Solution:
    """Maximise over the `free` entries of θ; the last entry is the standardised 1/σ.

    An iteration is one evaluation, so that under vmap a lane that backtracks delays no other.
    One confirmation gives the log-likelihood to about √eps. Each further one is another Newton
    step, which sharpens θ and the inverse.
    """
    eps = float(jnp.finfo(start.dtype).eps)
    total_weight = weights.sum()
    tolerance = 10 * eps**0.5 * jnp.minimum(total_weight / len(weights), 1)
    # A little further on, the pivot of 1/σ would fall below the floor.
    max_precision = 0.15 * pivot_floor(start.dtype) ** -0.5

    def is_unbounded(theta: Array) -> Array:
        return free[-1] & (theta[-1] > max_precision)

    def keep_going(state: _State) -> Array:
        stuck = (state.iterations > 0) & jnp.isneginf(state.value)
        finished = (state.confirmed >= confirmations) | is_unbounded(state.theta) | stuck
        return ~finished & (state.iterations < max_iterations)

    def iterate(state: _State) -> _State:
        theta = state.theta + state.fraction * state.step
        value, gradient, information = expand(theta)
        new = solve(information, gradient, free, total_weight)
        # No entry of the design exceeds 1, so these bound every row's z and its change.
        extent, reach = jnp.abs(theta).sum(), jnp.abs(new.step).sum()

        wanted = state.value + _SUFFICIENT_GAIN * state.fraction * state.decrement
        accept = value + rounding(value, theta, total_weight) >= wanted
        accept &= jnp.isfinite(value + new.decrement + reach)
        # The step gains decrement/2, with a relative error of the order of its reach.
        close = new.decrement * jnp.minimum(reach, 1) <= tolerance
        # Where the likelihood is nearly linear, a full step lands absurdly far away.
        fraction = jnp.minimum(1, (10 + 4 * extent) / reach)
        return _State(
            theta=jnp.where(accept, theta, state.theta),
            value=jnp.where(accept, value, state.value),
            step=jnp.where(accept, new.step, state.step),
            decrement=jnp.where(accept, new.decrement, state.decrement),
            fraction=jnp.where(accept, fraction, _BACKTRACK * state.fraction),
            confirmed=state.confirmed + (accept & close),
            iterations=state.iterations + 1,
            last=new,
            aliased=state.aliased & new.skipped,
        )

    zero, zeros, count = jnp.zeros((), start.dtype), jnp.zeros_like(start), jnp.int32(0)
    unsolved = Solve(zeros, zero, jnp.outer(zeros, zeros), jnp.zeros_like(free))
    state = _State(start, zero - jnp.inf, zeros, zero, zero, count, count, unsolved, free)
    state = lax.while_loop(keep_going, iterate, state)

    converged = state.confirmed >= confirmations
    status = jnp.where(converged, Status.CONVERGED, Status.NOT_CONVERGED)
    unbounded = is_unbounded(state.theta) | (converged & state.last.skipped[-1])
    return Solution(
        theta=state.theta + jnp.where(converged, state.fraction * state.step, 0),
        loglik=state.value + jnp.where(converged, state.decrement / 2, 0),
        status=jnp.where(unbounded, Status.UNBOUNDED, status).astype(jnp.int32),
        iterations=state.iterations,
        last=state.last,
        aliased=state.aliased,
    )

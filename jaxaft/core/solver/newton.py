"""Damped Newton ascent for one problem, as steps that a compiled loop or the host can drive."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxaft.core.numerics import choose, safe_exponent, varying, while_loop
from jaxaft.core.solver import thresholds
from jaxaft.core.solver.columns import total
from jaxaft.core.solver.kernel import Expansion, rounding
from jaxaft.core.solver.problem import Problem
from jaxaft.core.solver.sweep import Step, pivot_floor, sweep
from jaxaft.core.status import Status


class Climb(NamedTuple):
    """Where an ascent stopped, in the solver's coordinates."""

    theta: Float[Array, " m"]
    loglik: Float[Array, ""]
    status: Int[Array, ""]
    """`CONVERGED` says only that `loglik` has settled. `classify` says whether θ has."""
    iterations: Int[Array, ""]
    last: Step
    """The final step, which `theta` and `loglik` already include."""
    aliased: Bool[Array, " m"]
    """The free entries that were skipped in every step."""
    frozen_loglik: Float[Array, ""]
    """What was reached while the extras, a scale model and any shapes, stayed at their start."""
    heading: Float[Array, " m"]
    """The last step before any direction went flat."""
    earlier_inverse: Float[Array, "m m"]
    """The inverse information of the step before the last."""


class State(NamedTuple):
    theta: Array
    value: Array
    step: Array
    decrement: Array
    fraction: Array
    """Of the step, to try next."""
    confirmed: Array
    """How many steps in a row have gained next to nothing."""
    iterations: Array
    last: Step
    aliased: Array
    max_inverse_scale: Array
    extras_frozen: Array
    frozen_loglik: Array
    heading: Array
    earlier_inverse: Array
    milestone: Array
    """The value at the last multiple of `RIDGE_STEPS`."""
    is_on_slow_ridge: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Newton:
    """One maximisation. An iteration is one evaluation, so backtracking delays no other lane."""

    free: Array
    total_weight: Array
    mean_weight: Array
    has_exact_times: ArrayLike
    max_iterations: ArrayLike
    index: int = field(metadata={"static": True})
    """Where the standardised 1/σ stands in θ. The extras follow it."""
    is_concave_in_beta: bool = field(metadata={"static": True})
    log_step_for_scale: bool = field(metadata={"static": True})
    """Whether 1/σ falls by steps in its logarithm, since no log(1/σ) term holds it away from 0."""
    confirmations: int = field(metadata={"static": True})
    """One gives the log-likelihood to about √eps. Each further one sharpens θ and the inverse."""

    @classmethod
    def of(
        cls, problem: Problem, weights: Array, max_iterations: ArrayLike, confirmations: int
    ) -> Self:
        y, weights = problem.y, problem.y.in_sample(weights)
        may_lack_exact_times = y.width is not None or y.sampling is not None
        return cls(
            problem.coordinates.free,
            varying(total(weights), problem),
            total(weights) / (len(weights) if y.reference is None else (~y.reference).sum()),
            (y.event & (weights > 0)).any() if may_lack_exact_times else True,
            max_iterations,
            problem.coordinates.inverse_scale,
            problem.is_concave_in_beta,
            y.width is not None or not problem.is_concave,
            max(confirmations, 1 if problem.is_concave_in_beta else 2),
        )

    def maximise(self, expand: Callable[[Array], Expansion], start: Array) -> Climb:
        def iterate(state: State) -> State:
            return self.advance(state, expand(self.propose(state)))

        return self.finish(while_loop(self.is_running, iterate, self.begin(start), self))

    def begin(self, start: Array) -> State:
        zero, zeros, count = jnp.zeros((), start.dtype), jnp.zeros_like(start), jnp.int32(0)
        unsolved = Step(zeros, zero, jnp.outer(zeros, zeros), jnp.zeros_like(self.free))
        lowest, has_extras = zero - jnp.inf, jnp.asarray(len(start) > self.index + 1)
        progress = start, lowest, zeros, zero, zero, count, count, unsolved, self.free, zero
        watch = has_extras, lowest, zeros, unsolved.inverse, lowest, jnp.asarray(False)
        return State(*progress, *watch)

    def propose(self, state: State) -> Array:
        """Where to evaluate next."""
        move = state.fraction * state.step
        if not self.log_step_for_scale:
            return state.theta + move
        factor = jnp.exp(jnp.maximum(move / state.theta, -thresholds.LARGEST_LOG_FALL))
        is_shrunk = self._is_inverse_scale & (move < 0)
        return jnp.where(is_shrunk, state.theta * factor, state.theta + move)

    def is_running(self, state: State) -> Array:
        has_no_start = (state.iterations > 0) & jnp.isneginf(state.value)
        is_finished = (state.confirmed >= self.confirmations) | state.is_on_slow_ridge
        is_finished |= self._is_unbounded(state.max_inverse_scale) | has_no_start
        return ~is_finished & (state.iterations < self.max_iterations)

    def advance(self, state: State, here: Expansion) -> State:
        """Take in the evaluation at `propose(state)`."""
        theta, free = self.propose(state), self.free & ~(state.extras_frozen & self._is_extra)
        if self.log_step_for_scale:
            # The curvature in log(1/σ) has this further term.
            added = jnp.maximum(-here.gradient[self.index], 0) / theta[self.index]
            information = here.information + jnp.diag(self._is_inverse_scale * added)
            here = here._replace(information=information)
        new = sweep(here.information, here.gradient, free, self._slope_noise(state))

        accept = here.value + rounding(here.value, theta, self.total_weight) >= state.value
        accept &= jnp.isfinite(here.value + new.decrement + jnp.abs(new.step).sum())
        is_close = self._is_close(theta, here, new) & ~state.extras_frozen
        has_flattened = (new.skipped & ~state.aliased).any()
        has_settled = new.decrement <= thresholds.SETTLED * self.mean_weight
        has_settled |= state.iterations >= thresholds.LONGEST_FREEZE
        max_inverse_scale = here.max_inverse_scale
        if self.is_concave_in_beta:
            is_exact = has_flattened & self._gains_by_scaling(theta, here, new)
            max_inverse_scale = jnp.where(is_exact, jnp.inf, max_inverse_scale)
        moved = {
            "theta": theta,
            "value": here.value,
            "step": new.step,
            "decrement": new.decrement,
            "fraction": self._fraction(theta, new),
            "confirmed": (state.confirmed + 1) * is_close,
            "max_inverse_scale": max_inverse_scale,
            "extras_frozen": state.extras_frozen & ~has_settled,
            "frozen_loglik": jnp.where(state.extras_frozen, here.value, state.frozen_loglik),
        }
        if self.confirmations > 1:
            moved["heading"] = jnp.where(has_flattened, state.heading, new.step)
            state = state._replace(earlier_inverse=state.last.inverse)
        # A step that loses is tried again, shorter.
        state = state._replace(fraction=thresholds.BACKTRACK * state.fraction)
        state = state._replace(**choose(accept, moved, {key: getattr(state, key) for key in moved}))
        aliased = state.aliased & (new.skipped | ~free)
        state = state._replace(iterations=state.iterations + 1, last=new, aliased=aliased)
        return state if self.is_concave_in_beta else self._watch_for_ridge(state)

    def finish(self, state: State) -> Climb:
        converged = state.confirmed >= self.confirmations
        # A short budget that ran out says nothing of the data.
        stalled = ~converged & (state.iterations >= thresholds.MAX_ITERATIONS)
        # The pivot of 1/σ meets the floor only if the events leave no residual.
        is_exact = converged & state.last.skipped[self.index] & self.has_exact_times
        is_exact |= self._is_unbounded(state.max_inverse_scale)
        is_exact |= stalled & self._is_unbounded(state.max_inverse_scale**thresholds.STALLED_POWER)
        status = jnp.where(state.is_on_slow_ridge, Status.SCALE_DIVERGING, Status.NOT_CONVERGED)
        status = jnp.where(converged, Status.CONVERGED, status)
        return Climb(
            jnp.where(converged, self.propose(state), state.theta),
            state.value + jnp.where(converged, state.decrement / 2, 0),
            jnp.where(is_exact, Status.UNBOUNDED, status).astype(jnp.int32),
            state.iterations,
            state.last,
            state.aliased,
            state.frozen_loglik,
            state.heading,
            state.earlier_inverse,
        )

    def _slope_noise(self, state: State) -> Array:
        """A flat direction is skipped unless its squared slope stands out from this."""
        slight = float(jnp.finfo(state.theta.dtype).eps) ** thresholds.FLAT_NOISE_POWER
        is_spent = state.iterations > thresholds.SPENT_SHARE * thresholds.MAX_ITERATIONS
        return jnp.where(state.aliased | is_spent, self.total_weight, slight * self.total_weight)

    def _fraction(self, theta: Array, new: Step) -> Array:
        """No entry of the design exceeds 1, so the 1-norms bound every row's z and its change."""
        longest = thresholds.LONGEST_MOVE + thresholds.MOVE_PER_EXTENT * jnp.abs(theta).sum()
        fraction = jnp.minimum(1, longest / jnp.abs(new.step).sum())
        if len(theta) == self.index + 1:
            return fraction
        trusted = jnp.maximum(jnp.abs(theta) / 2, thresholds.EXTRA_TRUST) / jnp.abs(new.step)
        return jnp.minimum(fraction, jnp.where(self._is_extra, trusted, 1).min())

    def _is_close(self, theta: Array, here: Expansion, new: Step) -> Array:
        """Whether the step's predicted gain, half the Newton decrement, is all that is left."""
        eps = float(jnp.finfo(theta.dtype).eps)
        tolerance = thresholds.GAIN_TOLERANCE * eps**0.5 * jnp.minimum(self.mean_weight, 1)
        overflow = thresholds.OVERFLOW_SHARE * math.exp(safe_exponent(theta))
        in_range = here.value >= -overflow * self.mean_weight
        if self.is_concave_in_beta:
            # The prediction has a relative error of the order of the step's length.
            error = jnp.abs(new.step).sum()
            error += jnp.abs(new.step / theta)[self.index] if self.log_step_for_scale else 0
            return in_range & (new.decrement * jnp.minimum(error, 1) <= tolerance)
        # At a maximum, step'·information·step is the decrement. At a saddle it is less.
        curvature = (new.step[:, None] * here.information * new.step).sum()
        is_peak = curvature >= thresholds.PEAK_SHARE * new.decrement
        return in_range & is_peak & (new.decrement <= tolerance)

    def _gains_by_scaling(self, theta: Array, here: Expansion, new: Step) -> Array:
        """At a maximum, scaling θ up gains nothing. At an exact fit it gains 1 for each event."""
        explained = thresholds.EXPLAINED_GAIN * (new.decrement * self.total_weight) ** 0.5
        noise = rounding(here.value, theta, self.total_weight)
        noise += thresholds.UNEXPLAINED_GAIN * self.mean_weight
        return (here.gradient * theta).sum() - explained > noise

    def _watch_for_ridge(self, state: State) -> State:
        """Under delayed entry, σ can go to ∞ along a curved ridge where the value has settled."""
        is_due = state.iterations % thresholds.RIDGE_STEPS == 0
        is_level = state.value - state.milestone < thresholds.RIDGE_GAIN * self.mean_weight
        milestone = jnp.where(is_due, state.value, state.milestone)
        return state._replace(milestone=milestone, is_on_slow_ridge=is_due & is_level)

    @property
    def _is_inverse_scale(self) -> Array:
        return jnp.arange(len(self.free)) == self.index

    @property
    def _is_extra(self) -> Array:
        return jnp.arange(len(self.free)) > self.index

    def _is_unbounded(self, max_inverse_scale: Array) -> Array:
        is_exact = max_inverse_scale > exact_inverse_scale(max_inverse_scale.dtype)
        return self.free[self.index :].any() & is_exact & self.has_exact_times


def exact_inverse_scale(dtype: jnp.dtype) -> float:
    """The standardised 1/σ that counts as an exact fit. Soon after, its pivot meets the floor."""
    return thresholds.EXACT_FIT * pivot_floor(dtype) ** -0.5

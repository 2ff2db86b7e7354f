"""The one rule for a likelihood with several maxima: the best interior one, or else the boundary.

Every fit climbs from the same few starts, so a model has one value, whichever call asks for it. At
a boundary, σ goes to 0 or infinity, a coefficient runs off, or a shape is at an end of its range.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxaft.core.numerics import choose, varying
from jaxaft.core.solver.coordinates import Coordinates
from jaxaft.core.solver.kernel import Expansion
from jaxaft.core.solver.newton import Climb, Newton
from jaxaft.core.solver.outcome import Solution, classify, largest_move
from jaxaft.core.solver.problem import Problem
from jaxaft.core.status import Status, has_loglik

# In turn, each stratum starts with a σ that is e⁴ times smaller than the others'. In 600 small
# data sets, e² missed the best maximum 5 times and e⁴ once.
_LOG_SCALE_SHIFT = 4.0
# More starts than this would make a fit with many strata take time in their square.
_MOST_SCALE_STARTS = 16
# Without a scale model or a shape, the starts differ in 1/σ by these factors. A large σ is tried
# only under delayed entry, since a sampled moment may not exist there.
_Z_FACTORS, _Z_FACTORS_UNDER_DELAYED_ENTRY = (1.0, 4.0), (1.0, 4.0, 0.25)
# From here, current durations climb to the uniform law at σ = 0 whenever that is higher.
_NEARLY_UNIFORM = 100.0
# At an end of a shape's range the density can fall as fast as exp(−exp(10z)), so z starts small.
_Z_FACTOR_AT_LIMIT = 0.1
# A later climb must gain this much, per unit of weight, so that rounding decides nothing.
_LEAST_GAIN = 1e-6
# What a climb can end in, from the least wanted.
_FAILED, _SCALE_BOUNDARY, _UNBOUNDED, _SHAPE_LIMIT, _RUNS_OFF, _INTERIOR = range(6)


class Start(NamedTuple):
    theta: Array
    free: Array
    is_at_limit: Any = False
    """A shape stays at an end of its range."""
    is_probe: Any = False
    """It only shows how high a boundary is."""


def best_of_starts(
    newton: Newton,
    problem: Problem,
    weights: Array,
    at: Callable[[Array], Expansion],
    is_warm: Array | bool,
    probes: bool,
) -> Solution:
    """If the problem's start `is_warm`, no other is tried. `probes` changes `boundary` alone."""
    coordinates, dist = problem.coordinates, problem.dist
    starts = [own for own in _starts(problem) if probes or not own.is_probe]
    stacked = jax.tree.map(lambda *leaves: jnp.array(leaves), *starts)

    def climb_from(best: _Best, own: tuple[Array, Start]) -> tuple[_Best, None]:
        number, (theta, free, is_at_limit, is_probe) = own
        is_spare = is_at_limit & (best.kind > _SHAPE_LIMIT) & ~best.is_below_nested & (not probes)
        budget = jnp.where((number == 0) | ~(is_warm | is_spare), newton.max_iterations, 0)
        theta = jnp.where(coordinates.free, theta, coordinates.start)
        climb = replace(newton, free=free, max_iterations=budget).maximise(at, theta)
        # A column that is flat from a far start on is not aliased, as the first start has shown.
        climb = climb._replace(aliased=climb.aliased & (best.climb.aliased | (number == 0)))
        status = classify(coordinates, climb, largest_move(problem, weights, climb))
        kind = _kind(status, coordinates.at_limit(climb.theta).any())
        is_nested = number < (len(dist.starts) if dist.parameters else 0)
        slack = _LEAST_GAIN * newton.mean_weight
        return best.after(climb, status, kind, is_probe, is_nested, slack), None

    lowest = jnp.asarray(-jnp.inf, coordinates.start.dtype)
    nothing = newton.finish(newton.begin(coordinates.start))
    first = _Best(nothing, nothing.status, jnp.int32(-1), lowest, lowest)
    first = varying(first, newton, problem, weights, is_warm)
    best, _ = lax.scan(climb_from, first, (jnp.arange(len(starts)), stacked))
    return Solution(coordinates, best.climb, best.status, best.boundary)


class _Best(NamedTuple):
    """Of the climbs so far."""

    climb: Climb
    status: Array
    kind: Array
    boundary: Array
    nested: Array
    """The highest log-likelihood of the simpler distributions at which the shapes start."""

    @property
    def is_below_nested(self) -> Array:
        return self.climb.loglik < self.nested

    def after(
        self,
        climb: Climb,
        status: Array,
        kind: Array,
        is_probe: Array,
        is_nested: Array,
        slack: Array,
    ) -> "_Best":
        loglik = jnp.where(kind == _UNBOUNDED, jnp.inf, climb.loglik)
        boundary = jnp.fmax(self.boundary, jnp.where(kind <= _SHAPE_LIMIT, loglik, -jnp.inf))
        nested = jnp.fmax(self.nested, jnp.where(is_nested, climb.frozen_loglik - slack, -jnp.inf))

        def rank(kind: Array, loglik: Array) -> Array:
            """A maximum that a simpler distribution beats counts for no more than a boundary."""
            return jnp.where(loglik < nested, jnp.minimum(kind, _SCALE_BOUNDARY), kind)

        new, old = rank(kind, loglik), rank(self.kind, self.climb.loglik)
        gains = (new == old) & (climb.loglik > self.climb.loglik + slack)
        wins = ((new > old) | gains) & ~is_probe
        climb, status, kind = choose(wins, (climb, status, kind), self[:3])
        return _Best(climb, status, kind, boundary, nested)


def _kind(status: Array, is_at_limit: Array) -> Array:
    failed = jnp.where(status == Status.UNBOUNDED, _UNBOUNDED, _FAILED)
    kind = jnp.where(status == Status.DIVERGING, _RUNS_OFF, _INTERIOR)
    kind = jnp.where(is_at_limit, _SHAPE_LIMIT, kind)
    kind = jnp.where(status == Status.SCALE_DIVERGING, _SCALE_BOUNDARY, kind)
    return jnp.where(has_loglik(status), kind, failed).astype(jnp.int32)


def _starts(problem: Problem) -> list[Start]:
    """The first is the problem's own."""
    at, y, shapes = problem.coordinates, problem.y, problem.dist.parameters
    thetas = [at.start]
    for values in problem.dist.starts[1:]:
        raw = [own.to_raw(value) for own, value in zip(shapes, values, strict=True)]
        thetas.append(at.start.at[at.shapes].set(jnp.array(raw, at.start.dtype)))
    if problem.scale_columns is not None:
        # Each lowers one column's log σ. The column that 1/σ stands for raises the others' instead.
        is_free = at.free[at.gamma]
        directions = jnp.where(is_free[:, None], -jnp.eye(len(is_free)), is_free)
        shifts = _LOG_SCALE_SHIFT * directions[:_MOST_SCALE_STARTS].astype(at.start.dtype)
        thetas += [at.start.at[at.gamma].set(shift) for shift in shifts]
    elif not shapes:
        factors = _Z_FACTORS if y.delay is None else _Z_FACTORS_UNDER_DELAYED_ENTRY
        thetas = [_with_z_times(at, factor) for factor in factors]
    starts = [Start(theta, at.free) for theta in thetas] + starts_at_limits(at)
    if y.sampling is not None and not y.sampling.sees_events:
        starts.append(Start(_with_z_times(at, _NEARLY_UNIFORM), at.free, is_probe=True))
    return starts


def starts_at_limits(at: Coordinates) -> list[Start]:
    near_zero = _with_z_times(at, _Z_FACTOR_AT_LIMIT)
    return [
        Start(near_zero.at[place].set(shape.to_raw(end)), at.free.at[place].set(False), True)
        for place, shape in enumerate(at.dist.parameters, at.shapes.start)
        for end in reversed(shape.bounds or ())
    ]


def _with_z_times(at: Coordinates, factor: float) -> Array:
    """The start with every z times this. If σ is fixed, a larger z means the median time's fit."""
    places, is_fixed = jnp.arange(len(at.start)), ~at.free[at.inverse_scale]
    start = jnp.where((places < at.inverse_scale) & is_fixed & (factor > 1), 0, at.start)
    return jnp.where((places <= at.inverse_scale) & ~is_fixed, factor * start, start)

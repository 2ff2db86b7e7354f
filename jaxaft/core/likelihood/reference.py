"""What a reference sample of the population's covariates adds to the likelihood.

Sampling tilts the law of x by E(w | x). With that law left free, the profile likelihood of the two
samples is a logistic regression of "was sampled" on log E(w | x), whose slope is 1 and whose
intercept is free. It counts the reference sample's own noise, and as that sample grows it
becomes the likelihood with the law of x known.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxaft.core.numerics import softplus, while_loop

_MAX_STEPS = 40


def membership(log_odds: Array, is_reference: Array) -> Array:
    """The log probability that a row is in the sample that it is in."""
    return -softplus(jnp.where(is_reference, log_odds, -log_odds))


def membership_by_chance(is_reference: Array, weights: Array) -> Array:
    """Each row's weighted `membership` if x is not tilted, which is counted as 0."""
    sampled, referred = _by_sample(weights, is_reference)
    return -weights * jnp.log1p(jnp.where(is_reference, sampled / referred, referred / sampled))


def reference_intercept(log_chance: Array, is_reference: Array, weights: Array) -> Array:
    """The intercept at which each sample's rows are as often taken for the other's."""
    log_chance = jnp.where(weights != 0, log_chance, 0)

    def step(log_chance: Array, weights: Array, intercept: Array) -> Array:
        mistaken = jnp.exp(membership(log_chance + intercept, ~is_reference))
        sampled, referred = _by_sample(weights * mistaken, is_reference)
        slopes = _by_sample(weights * mistaken * (1 - mistaken), is_reference)
        # On the log scale the equation is nearly linear.
        slope = slopes[0] / sampled + slopes[1] / referred
        return jnp.log(sampled / referred) / jnp.maximum(slope, 0.05)

    fixed = lax.stop_gradient((log_chance, weights))
    sampled, referred = _by_sample(fixed[1], is_reference)
    start = jnp.log(sampled / referred) - _by_sample(fixed[0] * fixed[1], is_reference)[0] / sampled
    tolerance = float(jnp.finfo(start.dtype).eps) ** 0.4

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        move = step(*fixed, state[0])
        return state[0] + move, move, state[2] + 1

    intercept, _, _ = while_loop(
        lambda state: (jnp.abs(state[1]) > tolerance) & (state[2] < _MAX_STEPS),
        advance,
        (start, jnp.ones_like(start), jnp.int32(0)),
    )
    # Two more steps give the root its first three derivatives.
    intercept += step(log_chance, weights, intercept)
    return intercept + step(log_chance, weights, intercept)


def _by_sample(values: Array, is_reference: Array) -> tuple[Array, Array]:
    return jnp.where(is_reference, 0, values).sum(), jnp.where(is_reference, values, 0).sum()

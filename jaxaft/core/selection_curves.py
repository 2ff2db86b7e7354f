"""Model selection curves: M(λ; α) = loss(α) + λ·penalty(α), its ranks and its lower envelope.

A model whose loss is NaN or infinite is no candidate. Values within `tolerance` tie, and ties go
to the smaller penalty, then to the earlier model.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jaxaft.core import programs
from jaxaft.core.numerics import dot, while_loop
from jaxaft.core.shapes import check_alike, check_shape

TIE_TOLERANCE = 1e-6


class Envelope(NamedTuple):
    """For each model, the interval of λ on which it ranks first: NaN and 0 if it never does."""

    lambda_from: Float[Array, " m"]
    lambda_to: Float[Array, " m"]
    cathetus: Float[Array, " m"]


def _candidate_losses(loss: ArrayLike) -> Array:
    return jnp.where(jnp.isfinite(loss), loss, jnp.inf)


@programs.jit()
def curves(loss: ArrayLike, penalty: ArrayLike, lambdas: ArrayLike) -> Float[Array, "l m"]:
    """M(λ; α), with a row per λ and a column per model.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> core.curves(jnp.array([9.0, 4.0]), jnp.array([1, 2]), jnp.array([0.0, 6.0])).tolist()
    [[9.0, 4.0], [15.0, 16.0]]
    """
    check_alike(loss=loss, penalty=penalty)
    return _candidate_losses(loss) + jnp.asarray(lambdas)[..., None] * jnp.asarray(penalty)


@programs.jit()
def k_rank_curves(loss: ArrayLike, penalty: ArrayLike, lambdas: ArrayLike) -> Float[Array, "l m"]:
    """The k-th smallest M(λ; α) in column k − 1, with a row per λ.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> core.k_rank_curves(jnp.array([9.0, 4.0]), jnp.array([1, 2]), jnp.array([0.0])).tolist()
    [[4.0, 9.0]]
    """
    return jnp.sort(curves(loss, penalty, lambdas), axis=-1)


@programs.jit()
def ranks(
    loss: ArrayLike, penalty: ArrayLike, lambdas: ArrayLike, *, tolerance: float = TIE_TOLERANCE
) -> Int[Array, "l m"]:
    """Each model's rank from 1, with a row per λ. Models that are no candidates come last.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> core.ranks(jnp.array([9.0, 4.0]), jnp.array([1, 2]), jnp.array([0.0, 5.0])).tolist()
    [[2, 1], [1, 2]]
    """
    values = curves(loss, penalty, lambdas)
    order = jnp.argsort(values, axis=-1)
    ascending = jnp.take_along_axis(values, order, axis=-1)
    gaps = jnp.diff(ascending, axis=-1, prepend=ascending[..., :1])
    tie_group = jnp.cumsum(gaps > tolerance, axis=-1)
    within = jnp.lexsort((order, jnp.asarray(penalty)[order], tie_group), axis=-1)
    return jnp.argsort(jnp.take_along_axis(order, within, axis=-1), axis=-1) + 1


@programs.jit()
def envelope(
    loss: ArrayLike, penalty: ArrayLike, lambda_max: ArrayLike, *, tolerance: float = TIE_TOLERANCE
) -> Envelope:
    """The exact lower envelope of the curves on [0, lambda_max], with no grid.

    It is the lower convex hull of the points (penalty, loss). The knots are differentiable in
    the losses.

    Parameters
    ----------
    loss, penalty : (m,) arrays
    lambda_max : float
    tolerance : float

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> core.envelope(jnp.array([9.0, 4.0, 3.0]), jnp.array([1, 2, 3]), 8.0).cathetus.tolist()
    [3.0, 4.0, 1.0]
    """
    loss = _candidate_losses(loss)
    check_shape("loss", loss, loss.shape[:1])
    check_shape("penalty", penalty, loss.shape)
    penalty = jnp.asarray(penalty, loss.dtype)
    steady = lax.stop_gradient((loss, penalty, jnp.asarray(lambda_max)))
    before, after, on_hull = _walk_hull(*steady, tolerance)

    def knot(neighbour: Array, end: ArrayLike) -> Array:
        exists = neighbour >= 0
        rise = jnp.where(exists, loss[neighbour] - loss, 0)
        crossing = rise / jnp.where(exists, penalty - penalty[neighbour], 1)
        return jnp.where(exists, jnp.clip(crossing, 0, lambda_max), end)

    start, stop = knot(before, 0), knot(after, lambda_max)
    ends = jnp.where(on_hull, start, jnp.nan), jnp.where(on_hull, stop, jnp.nan)
    return Envelope(*ends, jnp.where(on_hull, stop - start, 0))


class SoftEnvelope(NamedTuple):
    value: Float[Array, " l"]
    shares: Float[Array, "l m"]
    """Of the models. Each row sums to 1."""


@programs.jit()
def soft_envelope(
    loss: ArrayLike, penalty: ArrayLike, lambdas: ArrayLike, temperature: ArrayLike = 2.0
) -> SoftEnvelope:
    """A smooth envelope, −T·log Σ exp(−M/T), which tends to the exact one as T falls to 0.

    At T = 2 and λ = 2, the shares are Akaike weights.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> soft = core.soft_envelope(jnp.array([9.0, 4.0]), jnp.array([1, 2]), jnp.array([5.0]))
    >>> soft.shares.tolist()
    [[0.5, 0.5]]
    """
    is_candidate = jnp.isfinite(loss)
    scores = -curves(jnp.where(is_candidate, loss, 0), penalty, lambdas) / temperature
    value = -jax.nn.logsumexp(scores, axis=-1, where=is_candidate) * jnp.asarray(temperature)
    return SoftEnvelope(value, jax.nn.softmax(scores, where=is_candidate))


@programs.jit()
def soft_inclusion(
    loss: ArrayLike,
    penalty: ArrayLike,
    masks: ArrayLike,
    lambdas: ArrayLike,
    temperature: ArrayLike = 2.0,
) -> Float[Array, "l p"]:
    """A smooth inclusion curve: the `soft_envelope` share of the models that hold each column.

    `masks` has a row per model. With a row of losses per resample, it is the mean over those that
    have a candidate.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> masks = jnp.array([[1, 0], [1, 1]])
    >>> core.soft_inclusion(jnp.array([9.0, 4.0]), masks.sum(1), masks, jnp.array([5.0])).tolist()
    [[1.0, 0.5]]
    """
    loss = jnp.atleast_2d(loss)
    usable = jnp.isfinite(loss).any(axis=1)
    loss = jnp.where(usable[:, None], loss, 0)
    shares = jax.vmap(lambda row: soft_envelope(row, penalty, lambdas, temperature).shares)(loss)
    mean = jnp.moveaxis(shares, 0, -1).mean(axis=-1, where=usable)
    return dot(mean, jnp.asarray(masks, mean.dtype))


def _walk_hull(
    loss: Array, penalty: Array, lambda_max: Array, tolerance: float
) -> tuple[Array, Array, Array]:
    """Each model's neighbours along the envelope (−1 for none), and whether it is on it."""
    index = jnp.arange(len(loss), dtype=jnp.int32)

    def winner(values: Array) -> Array:
        tied = values <= values.min() + tolerance
        return jnp.where(tied, penalty, jnp.inf).argmin().astype(jnp.int32)

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        current, before, after = state
        rise, fall = loss - loss[current], penalty[current] - penalty
        crossing = jnp.where(fall > 0, rise / fall, jnp.inf).min()
        successor = winner(jnp.where(fall > 0, rise - crossing * fall, jnp.inf))
        successor = jnp.where(crossing <= lambda_max + tolerance, successor, -1)
        before = jnp.where(index == successor, current, before)
        return successor, before, jnp.where(index == current, successor, after)

    first = jnp.where(jnp.isfinite(loss.min()), winner(loss), -1)
    nobody = jnp.full_like(index, -1)
    _, before, after = while_loop(lambda s: s[0] >= 0, advance, (first, nobody, nobody), lambda_max)
    return before, after, (index == first) | (before >= 0)

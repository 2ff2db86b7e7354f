"""Maximises `core.loglik` with none of jaxaft's solver: NumPy's SVD and eigh, and `jax.hessian`.

`core.loglik` itself is tested against SciPy and R.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxaft import core

LANES, EXACT_FIT = 256, 1e4


def logliks(data, masks, weights, dist, scale):
    """By weight vector and mask: the supremum, or NaN if that is infinite or there is no event."""
    x, y = data.x - data.x.mean(axis=0) * (np.arange(data.x.shape[1]) > 0), data.y.response()
    x = x / np.maximum(np.abs(x).max(axis=0), 1e-300)
    each = [(_basis(x * mask, w > 0), w) for w in weights for mask in masks]
    bases, counts = map(np.array, zip(*each, strict=True))
    # Columns that σ's own design adds to the intercept.
    extra = np.zeros((len(x), 0)) if data.x_scale is None else data.x_scale[:, 1:]
    log_time = np.asarray(y.log_time) - data.offset_or_zero
    centre, scale = np.median(log_time), scale or dist.fixed_scale
    u = np.zeros((len(bases), x.shape[1] + 1 + extra.shape[1]))
    u[:, x.shape[1]] = 1 / (scale or np.ptp(log_time) / 2)
    given = y, data.offset_or_zero + centre + 0 * log_time, extra
    exact_fit = EXACT_FIT if np.any(y.event) else np.inf
    # The logarithm of 1/σ finds the way to σ = ∞, and 1/σ itself the way back and on to σ = 0.
    for is_log in (True, False):
        evaluate = partial(_evaluate, given, dist=dist, scale=scale, is_log=is_log)
        values = _climb(evaluate, u, bases, counts, x.shape[1], is_log, exact_fit)
    is_exact = (u[:, x.shape[1]] > exact_fit) & (counts @ np.asarray(y.event) > 0)
    has_events = np.array([y.is_informative(w) for w in weights]).repeat(len(masks))
    return np.where(has_events & ~is_exact, values, np.nan).reshape(len(weights), len(masks))


def _basis(x, rows):
    """Orthogonal columns that span the same on these rows, padded with zeros."""
    _, singular, directions = np.linalg.svd(x[rows], full_matrices=False)
    kept = singular > 1e-12 * singular[0]
    basis = x @ directions[kept].T / singular[kept] * rows[:, None]
    return np.pad(basis, [(0, 0), (0, x.shape[1] - kept.sum())])


@jax.jit(static_argnames=("scale", "is_log"))
def _evaluate(given, u, bases, counts, dist, scale, is_log):
    (y, offset, extra), columns = given, bases.shape[2]

    def loglik(step, u, basis, weights):
        moved = u[columns] * jnp.exp(step[columns]) if is_log else u[columns] + step[columns]
        inverse_scale, u = 1 / scale if scale else moved, u + step
        log_scale = extra @ u[columns + 1 :] - jnp.log(inverse_scale)
        params = core.Params(u[:columns] / inverse_scale, log_scale)
        return core.loglik(params, basis, y, dist=dist, weights=weights, offset=offset)

    def expansion(*lane):
        slope = jax.grad(lambda step: loglik(step, *lane))
        hessian, gradient = jax.jacfwd(lambda step: (slope(step),) * 2, has_aux=True)(0 * lane[0])
        return loglik(0 * lane[0], *lane), gradient, hessian

    return jax.vmap(expansion)(u, bases, counts)


def _climb(evaluate, u, bases, counts, place, is_log, exact_fit):
    """Levenberg and Marquardt's method. It moves `u` in place, and gives the values reached."""

    def at(points, lanes):
        chunks = np.resize(np.arange(len(lanes)), (-(-len(lanes) // LANES), LANES))
        parts = [evaluate(points[i], bases[lanes[i]], counts[lanes[i]]) for i in chunks]
        return [np.concatenate(part)[: len(lanes)] for part in zip(*parts, strict=True)]

    lanes, damping = np.arange(len(u)), np.full(len(u), 1e-3)
    values, gradients, hessians = at(u, lanes)
    lanes = lanes[np.isfinite(hessians).all(axis=(1, 2))]
    for _ in range(60 if is_log else 400):
        curvatures, axes = np.linalg.eigh(hessians[lanes])
        slopes = np.einsum("lij,li->lj", axes, gradients[lanes])
        gains = (slopes**2 / (np.abs(curvatures) + 1e-14)).sum(axis=1)
        going = (gains > 1e-10) & (damping[lanes] < 1e12) & (u[lanes, place] < 2 * exact_fit)
        if not going.any():
            break
        steps = np.einsum("lij,lj->li", axes, slopes / (np.abs(curvatures) + damping[lanes, None]))
        lanes, steps = lanes[going], steps[going]
        points = u[lanes] + steps
        if is_log:
            points[:, place] = u[lanes, place] * np.exp(steps[:, place].clip(-5, 5))
        new = at(points, lanes)
        gained = (new[0] > values[lanes]) & np.isfinite(new[2]).all(axis=(1, 2))
        for whole, part in zip((u, values, gradients, hessians), (points, *new), strict=True):
            whole[lanes[gained]] = part[gained]
        damping[lanes] = np.where(gained, damping[lanes] / 10, damping[lanes] * 10).clip(1e-14)
    return values

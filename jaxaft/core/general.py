"""The generalised model T = c(x)·ξ, for any differentiable c, and its training with optax."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxaft.core import programs
from jaxaft.core.distributions import WEIBULL, Distribution, takes_distribution
from jaxaft.core.likelihood import Params, Response, loglik
from jaxaft.core.numerics import varying
from jaxaft.core.shapes import check_shape

LogScaling = Callable[[Any, Any], Array]


class Training(NamedTuple):
    params: Params
    """NaN if their log-likelihood is not finite."""
    losses: Float[Array, " steps"]
    """Before each step: minus the batch's log-likelihood per unit of weight, plus any penalty."""


def general_loglik(
    log_c: LogScaling,
    params: Params,
    x: Any,
    y: Response,
    *,
    weights: ArrayLike | None = None,
    **options: Any,
) -> Float[Array, ""]:
    """The log-likelihood of log T = log_c(params.coef, x) + σW.

    Parameters
    ----------
    log_c : function
        Takes the parameters and all the rows, and gives an (n,) array.
    params : Params
        `coef` is any pytree.
    x : array, or pytree of arrays, with the rows on the first axis
    y : Response
    weights, **options
        `dist`, `x_scale`, `sampling`, `reference` and `pointwise`, as in `loglik`.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> log_c = lambda coef, x: coef["height"] * jnp.tanh(x)
    >>> y = core.right_censored([1.0, 1.0], [True, False])
    >>> float(core.general_loglik(log_c, core.Params({"height": 2.0}, 0.0), jnp.zeros(2), y))
    -2.0
    """
    rows = len(y)
    if weights is not None:
        # A copy of a row that counts keeps what an ignored row holds out of the gradient.
        check_shape("weights", weights, (rows,))
        counts = jnp.asarray(weights) != 0
        source = jnp.where(counts, jnp.arange(rows), counts.argmax())
        x = jax.tree.map(lambda leaf: jnp.asarray(leaf)[source], x)
    location = log_c(params.coef, x)
    if location.shape != (rows,):
        raise ValueError(f"log_c must give shape ({rows},), a value a row, not {location.shape}.")
    none = jnp.zeros((rows, 0), location.dtype)
    params = params._replace(coef=none[0])
    return loglik(params, none, y, weights=weights, offset=location, **options)


@takes_distribution
@programs.jit("log_c", "optimizer", "steps", "batch_size", "penalty")
def train(
    log_c: LogScaling,
    params: Params,
    x: Any,
    y: Response,
    *,
    optimizer: Any,
    steps: int,
    batch_size: int | None = None,
    key: Array | None = None,
    penalty: Callable[[Params], Array] | None = None,
    dist: Distribution = WEIBULL,
    **options: Any,
) -> Training:
    """Climb `general_loglik` from `params` for a number of steps. Nothing checks convergence.

    Parameters
    ----------
    log_c, params, x, y, dist, **options
        As in `general_loglik`.
    optimizer : optax optimiser
    steps : int
    batch_size : int, optional
        Each step then draws so many rows, with replacement, by `key`.
    penalty : function, optional
        Of the parameters. It is added to the loss.

    Examples
    --------
    >>> import jax.numpy as jnp, optax
    >>> from jaxaft import core
    >>> y = core.right_censored([2.0, 3.0, 7.0], [True, False, True])
    >>> trained = core.train(
    ...     lambda coef, x: coef * x, core.Params(0.0, 0.0), jnp.ones(3), y,
    ...     optimizer=optax.sgd(0.3), steps=100, dist=core.Exponential(),
    ... )
    >>> round(float(jnp.exp(trained.params.coef)), 3)  # exposure per event
    6.0
    """
    # Importing optax takes a fifth of a second, which only training should wait for.
    import optax

    if (batch_size is None) != (key is None):
        raise ValueError("batch_size= and key= go together.")
    optimizer, count = optax.with_extra_args_support(optimizer), len(y)
    given = {name: value for name, value in options.items() if value is not None}
    rows = x, y, {"weights": jnp.ones_like(y.log_time)} | given
    sampled = y.sampled(options.get("sampling"), options.get("reference"))
    mean_weight = sampled.in_sample(rows[2]["weights"]).mean()

    def loss(params: Params, batch: Any) -> Array:
        value = general_loglik(log_c, params, *batch[:2], dist=dist, **batch[2])
        return -value / (mean_weight * (batch_size or count)) + (penalty(params) if penalty else 0)

    def step(state: tuple, index: Array) -> tuple[tuple, Array]:
        (params, memory), batch = state, rows
        if key is not None:
            drawn = jax.random.randint(jax.random.fold_in(key, index), (batch_size or 0,), 0, count)
            batch = jax.tree.map(lambda leaf: leaf[drawn], rows)
        value, grad = jax.value_and_grad(loss)(params, batch)
        extras = {"value": value, "grad": grad, "value_fn": partial(loss, batch=batch)}
        updates, memory = optimizer.update(grad, memory, params, **extras)
        return (optax.apply_updates(params, updates), memory), value

    params = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf, y.log_time)), params)
    first = varying((params, optimizer.init(params)), params, rows, key)
    (params, _), losses = lax.scan(step, first, jnp.arange(steps))
    is_finite = jnp.isfinite(loss(params, rows))
    return Training(jax.tree.map(lambda leaf: jnp.where(is_finite, leaf, jnp.nan), params), losses)

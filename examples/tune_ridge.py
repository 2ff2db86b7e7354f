"""Tunes a ridge strength by gradient descent on the cross-validated likelihood, through the fit."""

import jax
import jax.numpy as jnp
import optax

from jaxaft import core


def tune(steps: int = 60) -> list[tuple[float, float]]:
    """The strength and the held-out log-likelihood per row, before each step."""
    x = jax.random.normal(jax.random.key(0), (100, 21)).at[:, 0].set(1)
    time = core.draw_times(jax.random.key(1), core.Params(jnp.full(21, 0.15), 0.0), x)
    y = core.right_censored(jnp.minimum(time, 3), time < 3)
    folds = jnp.arange(100) % 5 == jnp.arange(5)[:, None]
    optimizer = optax.adam(0.2)

    def loss(log_strength: jax.Array) -> jax.Array:
        def held_out(fold: jax.Array) -> jax.Array:
            fit = core.fit(x, y, weights=~fold, ridge=jnp.exp(log_strength))
            return core.loglik(fit.params, x, y, weights=fold)

        return -jax.vmap(held_out)(folds).sum() / len(x)

    def step(state: tuple, _: None) -> tuple[tuple, tuple]:
        value, slope = jax.value_and_grad(loss)(state[0])
        change, memory = optimizer.update(slope, state[1])
        return (state[0] + change, memory), (jnp.exp(state[0]), -value)

    start = jnp.log(0.01)
    strengths, scores = jax.lax.scan(step, (start, optimizer.init(start)), length=steps)[1]
    return list(zip(strengths.tolist(), scores.tolist(), strict=True))


if __name__ == "__main__":
    for strength, score in tune()[::10]:
        print(f"ridge {strength:.3f}: held-out log-likelihood {score:.4f} a row")

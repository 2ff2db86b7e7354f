"""A small neural c(x) against the linear fit, on held-out rows of a curved simulated effect."""

import jax
import jax.numpy as jnp
import optax

from jaxaft import core


def network(coef: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    return jnp.tanh(x @ coef["inner"]) @ coef["outer"] + x @ coef["direct"]


def held_out_logliks() -> dict[str, float]:
    """Per row."""
    keys = jax.random.split(jax.random.key(0), 4)
    x = jax.random.normal(keys[0], (4000, 3)).at[:, 0].set(1)
    truth = core.Params(jnp.array([1.0, 0.5, 0]), jnp.log(0.5))
    time = core.draw_times(keys[1], truth, x, offset=jnp.cos(2 * x[:, 1]) + x[:, 1] * x[:, 2] / 2)
    y = core.right_censored(jnp.minimum(time, 8), time < 8)
    train, test = (jax.tree.map(lambda a, i=i: a[i::2], (x, y)) for i in (0, 1))

    linear = core.fit(*train).params
    start = {
        "inner": jax.random.normal(keys[2], (3, 16)),
        "outer": jnp.zeros(16),
        "direct": linear.coef,
    }
    neural = core.train(
        network,
        linear._replace(coef=start),
        *train,
        optimizer=optax.adam(optax.cosine_decay_schedule(0.02, 4000)),
        steps=4000,
        batch_size=128,
        key=keys[3],
    ).params
    return {
        "linear": float(jax.jit(core.loglik)(linear, *test)) / 2000,
        "neural": float(jax.jit(core.general_loglik, static_argnums=0)(network, neural, *test))
        / 2000,
    }


if __name__ == "__main__":
    for name, value in held_out_logliks().items():
        print(f"{name}: held-out log-likelihood {value:.3f} a row")

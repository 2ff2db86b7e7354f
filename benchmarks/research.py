"""Times simulation, derivatives and the batched kernel. On a GPU it has targets of its own."""

import statistics
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import peers
from measure import peak_bytes, timed
from workloads import FORMULA, simulate

import jaxaft
from jaxaft import batching, core
from jaxaft.core.solver.kernel import expand
from jaxaft.core.solver.problem import Problem
from jaxaft.core.solver.sweep import sweep
from jaxaft.design import build_design
from jaxaft.estimators.refitting import prepare_tiles

SCENARIO = jaxaft.Scenario(150, [0.1, 0, 0, 0.9, 0.8], censoring=0.5)
_ACCELERATOR_FITS = 10**7


def _study(data_sets: int) -> None:
    jaxaft.simulate(SCENARIO, jaxaft.Selecting(), data_sets=data_sets, progress=False)


def simulation() -> bool:
    print("\nsimulate: 10,000 data sets × 16 models, n = 150, drawing included")
    data, rng = SCENARIO.draw(), np.random.default_rng(0)
    x, masks = (
        np.column_stack([np.ones(150), data.iloc[:, :4]]),
        rng.random((8000, 5)) < [1, *[0.5] * 4],
    )
    fits = peers.Fits(
        x, data["time"].to_numpy(), data["event"].to_numpy(), masks, np.ones((8000, 150))
    )
    cold, ours, theirs = timed(lambda: _study(10_000))[0], [], []
    for _ in range(5):
        theirs += [peers.rust_survival(fits)[0] * 20] if peers.is_installed("survival") else []
        ours.append(timed(lambda: _study(10_000))[0])
    warm = statistics.median(ours)
    print(f"  {cold:.1f} s cold, {warm:.3f} s warm: {160_000 / warm:,.0f} fits a second")
    if theirs:
        print(f"  survival, not drawing, takes {statistics.median(theirs) / warm:.1f}× as long")
    return not theirs or statistics.median(theirs) / warm >= 15


def long_simulation() -> bool:
    print("\nsimulate: the same, as the data sets grow")
    results = []
    for count in (10**4, 10**6):
        command = [sys.executable, __file__, str(count)]
        seconds, peak = map(float, subprocess.check_output(command).split())
        print(f"  {count:>9,}: {16 * count / seconds:,.0f} fits a second, {peak / 1e6:.0f} MB")
        results.append(np.array([seconds / count, peak]))
    return bool((results[1] < 1.25 * results[0]).all())


def gradient() -> bool:
    print("\ncore.fit with 10 terms, and the gradient of a coefficient in all the weights")

    def slope(weights: jax.Array, x: jax.Array, y: core.Response) -> jax.Array:
        return core.fit(x, y, weights=weights).params.coef[1]

    ratios, functions = [], (jax.jit(slope), jax.jit(jax.grad(slope)))
    for rows in (300, 10**5):
        with jax.enable_x64(True):
            given = jax.device_put((np.ones(rows), *_arrays(rows)))
            turns = [
                [
                    timed(lambda f=f, given=given: f(*given).block_until_ready())[0]
                    for f in functions
                ]
                for _ in range(22)
            ]
        fit, both = np.median(turns[1:], axis=0)
        print(f"  n = {rows:>7,}: {1e3 * fit:.2f} ms and {1e3 * both:.2f} ms, {both / fit:.2f}×")
        ratios.append(both / fit)
    return max(ratios) <= 2


def kernel() -> bool:
    device = jax.local_devices()[0]
    print(f"\nFit.bootstrap: n = 300, 10 terms, float64, on {device.device_kind}")
    count = 2**15 if device.platform == "cpu" else 2**21
    fit = jaxaft.fit(FORMULA, simulate(300, [0.3] * 10))
    seconds = min(timed(lambda: fit.bootstrap(count, progress=False))[0] for _ in range(3))
    print(f"  {count / seconds:,.0f} fits a second, from cold starts and with their resampling")
    return device.platform == "cpu" or count / seconds >= _ACCELERATOR_FITS


def _newton_step(problem: Problem, lane: tuple[jax.Array, jax.Array]) -> jax.Array:
    theta, weight = lane
    weights = weight * jnp.ones(len(problem.y))
    _, gradient, information, _ = expand(problem, weights, theta)
    return sweep(information, gradient, problem.coordinates.free, jnp.ones_like(theta)).step


def machine_limit() -> bool:
    print("\nOne Newton step in float64, n = 300 and 10 terms, against NumPy's peak rates")
    design, count = build_design(FORMULA, simulate(300, [0.3] * 10)), 2**16
    matrix, values = np.ones((1500, 1500)), np.zeros(2**14)

    def steps() -> batching.Job[Any]:
        lanes = np.tile(problem.coordinates.start, (count, 1)), np.ones(count)
        return (yield batching.Batch(_newton_step, problem, lanes, layout))

    def least(call: Callable[[], Any]) -> float:
        return min(timed(call)[0] for _ in range(9))

    with jax.enable_x64(True):
        problem, layout = prepare_tiles(design.data, core.Weibull(), None)
        step = least(lambda: batching.run_jobs([steps()])) / count
    exp = least(lambda: [np.exp(values) for _ in range(10)]) / (10 * len(values) * peers.CORES)
    flop = least(lambda: matrix @ matrix) / (2 * len(matrix) ** 3)
    rows, size = problem.columns.values.shape
    limit = 2 * flop * (rows * (size * (size + 1) / 2 + 2 * size) + size**3) + exp * rows
    print(
        f"  All cores: {1e-9 / flop:.0f} GFLOP/s and {1e9 * exp:.2f} ns an exp, so "
        f"{1e6 * limit:.2f} µs at best. It takes {1e6 * step:.2f} µs, {step / limit:.1f}× that."
    )
    return True


def _arrays(rows: int) -> tuple[np.ndarray, core.Response]:
    data = simulate(rows, [0.3] * 10)
    y = core.right_censored(data["time"].to_numpy(), data["event"].to_numpy())
    return np.column_stack([np.ones(rows), data.iloc[:, :-2]]), y


RESEARCH = {
    job.__name__.replace("_", "-"): job
    for job in (long_simulation, simulation, gradient, kernel, machine_limit)
}

if __name__ == "__main__":
    _study(1)
    print(timed(lambda: _study(int(sys.argv[1])))[0], peak_bytes())

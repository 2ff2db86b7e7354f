"""Times jaxaft.fit and its predictions, through the formula interface, beside the peers."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import peers
from measure import peak_bytes, timed
from workloads import FORMULA, simulate

import jaxaft

_SLOPES = [0.3] * 10 + [0] * 10


def _lifelines(dist: str, data: pd.DataFrame) -> Any:
    return peers.lifelines_fitter(dist).fit(data, "time", "event")


def _side_by_side(
    label: str,
    ours: Callable[[], Any],
    peer: Callable[[], Any],
    *,
    rounds: int,
    target: float,
    gap: Callable[[Any, Any], float],
    tolerance: float,
) -> bool:
    """The two take turns, so that a drift in the machine's speed reaches both."""
    cold, result = timed(ours)
    difference = gap(result, peer())
    turns = [(timed(peer)[0], *(timed(ours)[0] for _ in range(3))) for _ in range(rounds)]
    theirs, warm = statistics.median(t[0] for t in turns), float(np.median([t[1:] for t in turns]))
    print(
        f"  {label:<12}{cold:6.2f} s cold {1e3 * warm:8.1f} ms warm; peer {1e3 * theirs:8.1f} ms: "
        f"{theirs / warm:5.1f}× (target {target}×); answers differ by {difference:.0e}",
        flush=True,
    )
    return theirs / warm >= target and difference < tolerance


def large() -> bool:
    from survival import _survival

    print("\nfit: n = 10⁶, 20 terms, against survival's survreg_fit_raw")
    data = simulate(10**6, _SLOPES)
    x = np.ascontiguousarray(np.column_stack([np.ones(len(data)), data.iloc[:, :-2]]))
    log_time, event = np.log(data["time"].to_numpy()), data["event"].to_numpy(np.int32)

    def gap(ours: jaxaft.Fit, theirs: Any) -> float:
        se = np.sqrt(np.diag(theirs.var))[:-1]
        return max(
            np.abs(ours.coef - theirs.coefficients[:-1]).max(), np.abs(ours.se / se - 1).max()
        )

    met = [
        _side_by_side(
            dist,
            lambda dist=dist: jaxaft.fit(FORMULA, data, dist=dist),
            lambda dist=dist: _survival.survreg_fit_raw(
                _survival.SurvregData(log_time, event, x),
                _survival.SurvregDistribution(peers.ERRORS[dist]),
            ),
            rounds=3,
            target=5,
            gap=gap,
            tolerance=1e-6,
        )
        for dist in peers.FITTERS
    ]
    if shutil.which("Rscript"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "columns")
            np.column_stack([log_time, event, x]).T.tofile(path)
            script = Path(__file__).with_name("survreg_large.R")
            seconds = subprocess.check_output(["Rscript", script, path, str(len(x))], text=True)
        print(f"  R's survreg.fit takes {seconds.strip()} s")
    return all(met)


def growth() -> bool:
    print("\nfit: Weibull, 20 terms, as n grows")
    rates, met = [], True
    for rows in (10**6, 10**7):
        command = [sys.executable, __file__, str(rows)]
        seconds, extra = map(float, subprocess.check_output(command).split())
        print(
            f"  n = {rows:>10,}: {seconds:.2f} s warm; extra memory {extra:.1f}× the design matrix"
        )
        rates.append(seconds / rows)
        met &= extra < 3
    return met and rates[1] < 1.25 * rates[0]


def _time_and_memory(rows: int) -> None:
    """The data are made in pieces, so that the peak before the fit is the data alone."""
    piece = simulate(10**5, _SLOPES)
    jaxaft.fit(FORMULA, piece)
    rng = np.random.default_rng(1)
    columns = {name: np.resize(piece[name], rows) for name in piece}
    for name in piece.columns[10:20]:
        rng.shuffle(columns[name])
    data = pd.DataFrame(columns, copy=False)
    before = peak_bytes()
    seconds = [timed(lambda: jaxaft.fit(FORMULA, data).loglik)[0] for _ in range(3)]
    extra = peak_bytes() - before
    print(
        statistics.median(seconds),
        extra / (rows * 21 * 8),
    )


def small() -> bool:
    print("\nfit: n = 300, 10 terms, against lifelines")
    data = simulate(300, [0.3] * 5 + [0] * 5)
    met = [
        _side_by_side(
            dist,
            lambda dist=dist: jaxaft.fit(FORMULA, data, dist=dist),
            lambda dist=dist: _lifelines(dist, data),
            rounds=9,
            target=30,
            gap=lambda ours, theirs: abs(ours.loglik - theirs.log_likelihood_),
            tolerance=1e-3,
        )
        for dist in peers.FITTERS
    ]
    return all(met)


def sizes() -> bool:
    compiled: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.extend(
            [event] * event.endswith("backend_compile_duration")
        )
    )
    jax.clear_caches()
    frames = [simulate(rows, [0.3] * 10) for rows in np.linspace(100, 1000, 50).astype(int)]
    seconds, _ = timed(lambda: [jaxaft.fit(FORMULA, frame) for frame in frames])
    print(f"\nfit: 50 values of n from 100 to 1000: {len(compiled)} compilations, {seconds:.1f} s")
    return 0 < len(compiled) <= 5


def curves() -> bool:
    print("\npredict_survival: 10⁵ rows at 100 times, against lifelines")
    data, new = simulate(300, [0.3] * 10), simulate(10**5, [0.3] * 10)
    times, met = np.linspace(0.05, 5, 100), []
    for dist in peers.FITTERS:
        ours, theirs = jaxaft.fit(FORMULA, data, dist=dist), _lifelines(dist, data)
        met.append(
            _side_by_side(
                dist,
                lambda ours=ours: ours.predict_survival(new, times),
                lambda theirs=theirs: theirs.predict_survival_function(new, times),
                rounds=5,
                target=3,
                gap=lambda a, b: np.abs(a.to_numpy() - b.to_numpy().T).max(),
                tolerance=1e-3,
            )
        )
    return all(met)


_NEEDS = {large: "survival", growth: "jax", small: "lifelines", sizes: "jax", curves: "lifelines"}
FITTING = {f"fit-{job.__name__}": job for job, peer in _NEEDS.items() if peers.is_installed(peer)}

if __name__ == "__main__":
    _time_and_memory(int(sys.argv[1]))

"""Prints the tables of every public call, cold and warm, from 30 rows to a million."""

import argparse
import io
import json
import statistics
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import matplotlib
import numpy as np
from calls import CALLS, DISTRIBUTIONS, FORMULA, RESPONSES, SCHEMES, Call, Fits, Study, fit_call
from measure import timed

import jaxaft

SIZES = 30, 300, 3000, 10**5, 10**6
_LETTERS = {"survival": "S", "R": "R", "flexsurv": "F", "lifelines": "L"}
_WARM_SECONDS, _PATIENCE = 0.15, 6


class Timer:
    """Leaves a size out if the last one says that it would take too long."""

    def __init__(self) -> None:
        self._last: dict[Any, tuple[int, float]] = {}

    def warm(self, key: Any, rows: int, measure: Callable[[], float]) -> float:
        before, seconds = self._last.get(key, (rows, 0))
        # Part of a small call's time does not grow.
        if seconds * (rows / before) ** (1 if before > 3000 else 0.8) > _PATIENCE:
            return np.nan
        self._last[key] = rows, measure()
        return self._last[key][1]


class R:
    """One R process, which holds the study's rows and its fit."""

    def __init__(self, study: Study, folder: str) -> None:
        study.numeric.to_numpy(float).T.tofile(path := Path(folder, "columns"))
        script = Path(__file__).with_name("survey.R")
        command = ["Rscript", script, path, FORMULA, *study.numeric.columns]
        pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        self.process = subprocess.Popen(command, text=True, bufsize=1, **pipes)

    def seconds(self, expression: str) -> float:
        assert isinstance(self.process.stdout, io.TextIOBase)
        print(expression, file=self.process.stdin)
        return json.loads(self.process.stdout.readline())


def _median_seconds(call: Callable[[], Any], first: float | None = None) -> float:
    """Without a `first` time, a long call is not repeated."""
    seconds = [] if first is not None or (first := timed(call)[0]) < 1 else [first]
    while sum(seconds) < _WARM_SECONDS:
        seconds.append(timed(call)[0])
    return statistics.median(seconds)


def _cell(label: Any, call: Call, study: Study, r: R, timer: Timer) -> str:
    rows, cold = len(study.data), []

    def ours() -> float:
        if call.needs:
            getattr(study, call.needs), study.fit
        jax.clear_caches()
        cold.append(timed(partial(call.ours, study))[0])
        return _median_seconds(partial(call.ours, study), cold[0])

    def theirs(peer: Any) -> float:
        if isinstance(peer, str | Fits):
            return r.seconds(peer) if isinstance(peer, str) else peer.seconds(study)
        try:
            return _median_seconds(partial(peer, study))
        except (ValueError, RuntimeError):
            return np.nan

    try:
        warm = timer.warm(label, rows, ours)
    except (ValueError, jaxaft.FitError):
        return "refused"
    if np.isnan(warm):
        return ""
    times = {
        name: theirs(peer)
        if isinstance(peer, Fits)
        else timer.warm((label, name), rows, partial(theirs, peer))
        for name, peer in call.peers.items()
    }
    text = f"{_digits(cold[0])}, {_digits(1e3 * warm)}"
    if finished := {name: seconds for name, seconds in times.items() if seconds > 0}:
        fastest = min(finished, key=finished.__getitem__)
        ratio = f"{_digits(finished[fastest] / warm)}× {_LETTERS[fastest]}"
        text += f", **{ratio}**" if finished[fastest] < warm else f", {ratio}"
    return text


def _digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}" if value >= 0.01 else f"{value:.3f}"


def _measure(calls: dict[Any, Call], rows: int, timer: Timer) -> list[str]:
    study = Study(rows)
    with tempfile.TemporaryDirectory() as folder, (r := R(study, folder)).process:
        return [_cell(label, call, study, r, timer) for label, call in calls.items()]


def _print_table(heading: list[str], rows: list[list[str]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--only", default="", help="part of a call's label")
    parser.add_argument("--crossed", type=int, help="instead, every kind of fit at this many rows")
    options, timer = parser.parse_args(), Timer()
    matplotlib.use("Agg")
    warnings.simplefilter("ignore")
    if options.crossed:
        kinds = [*RESPONSES, *SCHEMES]
        calls = {(kind, dist): fit_call(dist, kind) for kind in kinds for dist in DISTRIBUTIONS}
        cells = np.reshape(_measure(calls, options.crossed, timer), (len(kinds), -1))
        _print_table(["", *DISTRIBUTIONS], [[k, *row] for k, row in zip(kinds, cells, strict=True)])
        return
    chosen = {label: call for label, call in CALLS.items() if options.only in label}
    columns = [_measure(chosen, rows, timer) for rows in options.sizes]
    heading = ["Call", *(f"n = {rows:,}" for rows in options.sizes)]
    _print_table(heading, [list(row) for row in zip(chosen, *columns, strict=True)])


if __name__ == "__main__":
    main()

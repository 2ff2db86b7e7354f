"""The plots of one fit."""

import textwrap
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from jaxaft.plots.keys import Key, line_style

_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
_Line = tuple[NDArray, NDArray]


class Comparison(NamedTuple):
    """A group's data, and what the model says of it."""

    observed: _Line
    fitted: _Line | None = None
    sampled: _Line | None = None
    """The data before a correction for sampling."""


def survival(groups: dict[str, Comparison], dist: str, estimator: str, ax: Axes | None) -> Figure:
    ax, entries = ax or _new_axes(), []
    kinds: dict[str, dict[str, Any]] = {
        estimator: {"linewidth": 0.9, "alpha": 0.7, "drawstyle": "steps-post"},
        f"{dist} fit": {"linewidth": 2},
        "As sampled": {"linewidth": 1.1, "linestyle": (0, (1, 1.5)), "drawstyle": "steps-post"},
    }
    drawn = {}
    for index, (label, lines) in enumerate(groups.items()):
        entries.append((label, line_style(index)))
        for (kind, style), line in zip(kinds.items(), lines, strict=True):
            if line is not None:
                ax.plot(*line, **line_style(index) | style)
                drawn[kind] = style | {"color": "0.3", "drawstyle": "default"}
    entries += drawn.items()
    ax.set(xlabel="Time", ylabel="Share surviving", ylim=(0, 1.02))
    Key("", entries).add_to(ax, loc="upper right")
    return _finished(ax)


def stationarity(before: _Line, after: _Line, p: float, ax: Axes | None) -> Figure:
    ax = ax or _new_axes()
    entries = [("From onset to entry", line_style(0)), ("From entry to the event", line_style(1))]
    for line, (_, style) in zip((before, after), entries, strict=True):
        ax.step(*line, where="post", **style)
    ax.set(xlabel="Time", ylabel="Share longer", ylim=(0, 1.02))
    ax.set_title(f"Under stationarity the curves coincide (p = {p:.2g})", loc="left")
    Key("", entries).add_to(ax, loc="upper right")
    return _finished(ax)


def probability(groups: dict[str, Comparison], dist: str, ax: Axes | None) -> Figure:
    ax, entries = ax or _new_axes(), []
    for index, (label, group) in enumerate(groups.items()):
        marks = {"linestyle": "none", "marker": "os^D"[index % 4], "markersize": 3.5}
        style: dict[str, Any] = line_style(index) | marks
        ax.plot(*group.observed, alpha=0.8, **style)
        entries.append((label, style))
    diagonal: dict[str, Any] = {"color": "0.3", "linewidth": 1}
    ax.axline((0, 0), slope=1, **diagonal)
    ax.set_xlabel(f"Quantile of the {dist} model's error", **_AS_TYPED)
    ax.set_ylabel("Standardised residual")
    Key("", [*entries, ("A perfect fit", diagonal)]).add_to(ax, loc="upper left")
    return _finished(ax)


def forest(table: pd.DataFrame, ax: Axes | None) -> Figure:
    """`table` has time_ratio, lower and upper. Its intercept, which has no ratio, is left out."""
    table = table[table["time_ratio"].notna() | table["coef"].isna()]
    if table.empty:
        raise ValueError("The model has no terms, and so no time ratios to plot.")
    ax = ax or _new_axes(height=1 + 0.32 * len(table), width=7.5)
    ratio, lower, upper = table[["time_ratio", "lower", "upper"]].to_numpy().T
    places, shown = np.arange(len(table)), (lower > 0) & (upper < np.inf)
    colour = line_style(0)["color"]
    ax.axvline(1, color="0.6", linewidth=0.9)
    ax.hlines(places[shown], lower[shown], upper[shown], color=colour)
    ax.plot(ratio[shown], places[shown], "s", color=colour, markersize=5)
    ax.set(xscale="log", ylim=(len(table) - 0.5, -0.5))
    ax.set_xlabel("Time ratio per unit, with 95% interval")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = ticker.LogLocator(subs=(1, 2, 5) if decades < 3 else (1,))
    ax.xaxis.set_major_locator(steps if decades > 0.9 else ticker.MaxNLocator(6))
    ax.xaxis.set_major_formatter("{x:.8g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.set_yticks(places, [textwrap.fill(name, 36) for name in table.index], **_AS_TYPED)
    for place, values in enumerate(zip(ratio, lower, upper, strict=True)):
        text = "no finite estimate"
        if shown[place]:
            digits = int(np.clip(2 - np.log10(max(values[2] - values[1], 1e-9)), 2, 9)) + 1
            text = "{:#.{n}g} ({:#.{n}g} to {:#.{n}g})".format(*values, n=digits)
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", fontsize=9)
    return _finished(ax)


def _new_axes(height: float = 4.4, width: float = 6.4) -> Axes:
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def _finished(ax: Axes) -> Figure:
    ax.spines[["top", "right"]].set_visible(False)
    return ax.get_figure(root=True)  # type: ignore[return-value]

"""Legends that stay short however many terms a model has, and keep users' text as text."""

import textwrap
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

BACKGROUND: dict[str, Any] = {"color": "0.8", "linewidth": 0.7, "zorder": 1}
_COLOURS = [colour for index, colour in enumerate(mpl.color_sequences["tab10"]) if index != 7]
_DASHES = ["solid", "dashed", "dotted", "dashdot"]
_KEY_CHARACTERS = 44
_POINTS = 8.5


class Key(NamedTuple):
    title: str
    entries: list[tuple[str, dict[str, Any]]]

    @property
    def labels(self) -> list[str]:
        return [textwrap.fill(label, _KEY_CHARACTERS) for label, _ in self.entries]

    @property
    def inches(self) -> float:
        """Its height, a little overestimated."""
        lines = sum(label.count("\n") + 1 for label in self.labels)
        return (1.25 * lines + 0.5 * len(self.entries) + 4) * _POINTS / 72

    def add_to(self, parent: Axes | Figure, **placement: Any) -> None:
        handles = [Line2D([], [], **style) for _, style in self.entries]
        legend = parent.legend(
            handles,
            self.labels,
            title=self.title,
            alignment="left",
            fontsize=_POINTS,
            frameon=False,
            handlelength=2.6,
            **placement,
        )
        for text in legend.get_texts():
            text.set(parse_math=False, usetex=False)


def line_style(index: int) -> dict[str, Any]:
    """Colours without grey, which is for the lines that have no name; then again with dashes."""
    lap, colour = divmod(index, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[lap % len(_DASHES)]}


def name_models(models: list[tuple[str, ...]]) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """Give each model a letter, and spell it as an earlier model plus terms if that is shorter."""
    terms = {term for model in models for term in model}
    # A letter must not be mistaken for a term of that name.
    free = (
        letter
        for primes in range(len(models) + len(terms) + 1)
        for plain in ascii_uppercase
        if (letter := plain + "′" * primes) not in terms
    )
    letters: dict[tuple[str, ...], str] = {}
    for model, letter in zip(models, free, strict=False):
        inside = [other for other in letters if len(other) > 1 and set(other) < set(model)]
        base = max(inside, key=len, default=())
        parts = [letters[base]] if base else []
        parts += [term for term in model if term not in base]
        letters[model] = letter
        yield model, letter, f"{letter} = {' + '.join(parts) or 'intercept only'}"

"""Lays panels and their keys out as figures."""

from collections.abc import Callable

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxaft.plots import panels
from jaxaft.plots.keys import Key
from jaxaft.plots.scene import Scene

_PANELS: dict[str, Callable[[Axes, Scene], None]] = {
    "criterion": panels.criterion,
    "ranks": panels.ranks,
    "k_ranks": panels.k_ranks,
    "envelope": panels.envelope,
    "catheti": panels.catheti,
    "probabilities": panels.probabilities,
    "loss": panels.loss,
    "inclusion": panels.inclusion,
    "out_of_bag": panels.out_of_bag,
}
_FIGURES = {
    "curves": ("criterion", "ranks", "k_ranks", "envelope"),
    "stability": ("catheti", "probabilities", "loss", "inclusion"),
}


def needs_resamples(kind: str) -> bool:
    return not {"probabilities", "inclusion"}.isdisjoint(_panels_of(kind))


def draw(scene: Scene, kind: str, ax: Axes | None) -> Figure:
    """A figure of four panels, or one panel on `ax` or in a figure of its own."""
    names = _panels_of(kind)
    keys = _keys(scene, names)
    if ax is not None:
        if len(names) > 1:
            raise ValueError(
                f"kind={kind!r} has four panels, but ax= takes one. Draw each on its own axes, "
                f"with kind= one of {', '.join(map(repr, names))}."
            )
        _PANELS[kind](ax, scene)
        for key in keys:
            key.add_to(ax, loc="upper left", bbox_to_anchor=(1, 1))
        return ax.get_figure(root=True)  # type: ignore[return-value]

    side = 2 if len(names) > 1 else 1
    size = 4.7 * side + 1 + 1.6 * bool(keys), max(3.9 * side, sum(key.inches for key in keys))
    figure, axes = plt.subplots(side, side, figsize=size, layout="constrained", squeeze=False)
    for name, panel in zip(names, axes.flat, strict=True):
        _PANELS[name](panel, scene)
    for key, corner in zip(keys, ("upper", "lower"), strict=False):
        key.add_to(figure, loc=f"outside right {corner}")
    return figure


def _panels_of(kind: str) -> tuple[str, ...]:
    if kind not in (*_FIGURES, *_PANELS):
        raise ValueError(
            f"Unknown kind {kind!r}. The figures are {' and '.join(map(repr, _FIGURES))}, and "
            f"their panels are {', '.join(map(repr, _PANELS))}."
        )
    return _FIGURES.get(kind, (kind,))


def _keys(scene: Scene, names: tuple[str, ...]) -> list[Key]:
    keys = []
    if not set(names) <= {"k_ranks", "inclusion", "out_of_bag"}:
        keys.append(panels.model_key(scene, resampled="probabilities" in names))
    if "inclusion" in names:
        keys.append(panels.term_key(scene))
    return keys

"""Selection curves and their stability, whatever fitted the models."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from jaxaft import messages, storage
from jaxaft.arrays import Floats
from jaxaft.selection.results.findings import FINDINGS
from jaxaft.selection.results.report import report
from jaxaft.selection.results.tables import Tables
from jaxaft.storage import Record, Schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SETTINGS = Schema(dict, "n", "lambda_max", "k_best", "candidates", "criteria", "notes")


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Tables):
    """Model selection curves, and their stability if there were resamples. Print it for a report.

    A model is a tuple of term names in formula order; `()` is the intercept alone.

    Attributes
    ----------
    n : float or None
        The rows used, or the sum of their frequency weights.
    lambda_max : float
    k_best : int
    candidates : int
        How many models the curves cover.
    criteria : dict
        The λ of each information criterion that the curves pass through, such as "AIC".
    notes : tuple of str
        How the data were read, and any aliased columns or levels without events.
    """

    def plot(self, kind: str = "curves", *, ax: "Axes | None" = None) -> "Figure":
        """Draw a figure of four panels, or a single panel.

        Parameters
        ----------
        kind : str
            "curves", whose panels are "criterion", "ranks", "k_ranks" and "envelope"; or
            "stability", whose panels are "catheti", "probabilities", "loss" and "inclusion". A
            `Selection` also draws "out_of_bag".
        ax : Axes, optional
            Where to draw a single panel.
        """
        from jaxaft import plots
        from jaxaft.selection.results.scenes import scene

        return plots.draw(scene(self, self._found, kind, self._out_of_bag_curve), kind, ax)

    def save(self, path: storage.PathLike) -> None:
        """Write a file that `jaxaft.load` opens."""
        storage.write(path, "curves", SETTINGS.write(self) | FINDINGS.write(self._found))

    def __repr__(self) -> str:
        return report(self, self._found, self._heading(), self._notes(), self._size_name)

    def _heading(self) -> Iterator[str]:
        yield "Model selection curves"
        counts = [messages.count(self.candidates, "candidate model")]
        if self._found.resampled:
            counts.append(messages.count(self._found.resampled.replicates, "resample"))
        yield ", ".join(counts)

    def _notes(self) -> Iterator[str]:
        yield from self.notes

    def _out_of_bag_curve(self, lambdas: Floats) -> pd.DataFrame:
        raise ValueError("kind='out_of_bag' needs the data, so only a result of select draws it.")

    @property
    def _size_name(self) -> str:
        return "Coefficients"


def read_curves(record: Record) -> Curves:
    return Curves(FINDINGS.read(record), **SETTINGS.read(record))

"""Draws plain arrays and frames. Import it only when a plot is asked for."""

from jaxaft.plots.figures import draw, needs_resamples
from jaxaft.plots.scene import Scene

__all__ = ["Scene", "draw", "needs_resamples"]

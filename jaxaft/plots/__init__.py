"""Draws plain arrays and frames. Import it only when a plot is asked for."""

from jaxaft.plots.checks import Comparison, forest, probability, stationarity, survival
from jaxaft.plots.figures import draw, needs_resamples
from jaxaft.plots.scene import Scene

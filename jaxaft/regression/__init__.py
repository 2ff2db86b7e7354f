"""One model: its fit, its inference, its predictions and its checks."""

from jaxaft.regression.bootstrap import Bootstrap
from jaxaft.regression.comparison import LikelihoodRatio, lr_test
from jaxaft.regression.entry import compare_distributions, fit, fit_design
from jaxaft.regression.errors import FitError, FitWarning
from jaxaft.regression.new_rows import Interval
from jaxaft.regression.result import Fit
from jaxaft.regression.stationarity import StationarityTest, stationarity_test
from jaxaft.regression.summary import Summary

__all__ = [
    "Bootstrap",
    "Fit",
    "FitError",
    "FitWarning",
    "Interval",
    "LikelihoodRatio",
    "StationarityTest",
    "Summary",
    "compare_distributions",
    "fit",
    "fit_design",
    "lr_test",
    "stationarity_test",
]

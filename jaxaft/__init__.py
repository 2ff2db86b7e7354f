"""Accelerated failure time survival models and exact model selection curves, in JAX."""

from jaxaft import core
from jaxaft.api.curves import selection_curves
from jaxaft.api.loading import load
from jaxaft.api.matrices import DesignMatrices, design_matrices
from jaxaft.api.regression import compare_distributions, fit
from jaxaft.api.selection import select
from jaxaft.api.size_bias import size_biased_regression, stationarity_test
from jaxaft.batching import single_process
from jaxaft.core import (
    Burr,
    CurrentDuration,
    Custom,
    Exponential,
    Gamma,
    GeneralisedGamma,
    LengthBiased,
    LogLogistic,
    LogNormal,
    SizeBiased,
    Status,
    Weibull,
)
from jaxaft.design import Surv
from jaxaft.errors import BudgetError, DataWarning, FitError, FitWarning
from jaxaft.resampling import Bootstrap
from jaxaft.results import (
    Fit,
    Interval,
    LikelihoodRatio,
    SizeBiasedFit,
    StationarityTest,
    Summary,
    lr_test,
)
from jaxaft.selection import Average, Curves, Selection, Shares
from jaxaft.simulation import Fitting, Sample, Scenario, Selecting, simulate
from jaxaft.storage import FileError
from jaxaft.version import VERSION as __version__

__all__ = [
    "Average",
    "Bootstrap",
    "BudgetError",
    "Burr",
    "CurrentDuration",
    "Curves",
    "Custom",
    "DataWarning",
    "DesignMatrices",
    "Exponential",
    "FileError",
    "Fit",
    "FitError",
    "FitWarning",
    "Fitting",
    "Gamma",
    "GeneralisedGamma",
    "Interval",
    "LengthBiased",
    "LikelihoodRatio",
    "LogLogistic",
    "LogNormal",
    "Sample",
    "Scenario",
    "Selecting",
    "Selection",
    "Shares",
    "SizeBiased",
    "SizeBiasedFit",
    "StationarityTest",
    "Status",
    "Summary",
    "Surv",
    "Weibull",
    "__version__",
    "compare_distributions",
    "core",
    "design_matrices",
    "fit",
    "load",
    "lr_test",
    "select",
    "selection_curves",
    "simulate",
    "single_process",
    "size_biased_regression",
    "stationarity_test",
]

"""Accelerated failure time survival models and exact model selection curves, in JAX."""

from jaxaft import core
from jaxaft.design import DataWarning, Surv
from jaxaft.loading import load
from jaxaft.regression import (
    Bootstrap,
    Fit,
    FitError,
    FitWarning,
    Interval,
    LikelihoodRatio,
    Summary,
    compare_distributions,
    fit,
    lr_test,
)
from jaxaft.selection import Selection, select
from jaxaft.storage import FileError

__all__ = [
    "Bootstrap",
    "DataWarning",
    "FileError",
    "Fit",
    "FitError",
    "FitWarning",
    "Interval",
    "LikelihoodRatio",
    "Selection",
    "Summary",
    "Surv",
    "compare_distributions",
    "core",
    "fit",
    "load",
    "lr_test",
    "select",
]

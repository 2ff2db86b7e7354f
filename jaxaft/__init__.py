"""Accelerated failure time survival models and exact model selection curves, in JAX."""

from jaxaft import core
from jaxaft.design import DataWarning
from jaxaft.regression import Fit, FitError, FitWarning, Summary, fit
from jaxaft.selection import Selection, select

__all__ = [
    "DataWarning",
    "Fit",
    "FitError",
    "FitWarning",
    "Selection",
    "Summary",
    "core",
    "fit",
    "select",
]

"""One model: its fit, its checks and its summary."""

from jaxaft.regression.entry import fit, fit_design
from jaxaft.regression.errors import FitError, FitWarning
from jaxaft.regression.result import Fit
from jaxaft.regression.summary import Summary

__all__ = ["Fit", "FitError", "FitWarning", "Summary", "fit", "fit_design"]

"""Model selection curves over every subset of terms, and their stability under resampling."""

from jaxaft.selection.averaging import Average
from jaxaft.selection.curves import Curves, Shares
from jaxaft.selection.entry import select
from jaxaft.selection.external import selection_curves
from jaxaft.selection.result import Selection
from jaxaft.selection.search import BudgetError

__all__ = ["Average", "BudgetError", "Curves", "Selection", "Shares", "select", "selection_curves"]

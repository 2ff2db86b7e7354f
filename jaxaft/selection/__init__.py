"""Model selection curves over every subset of terms, and their stability under resampling."""

from jaxaft.selection.results.averaging import Average
from jaxaft.selection.results.curves import Curves
from jaxaft.selection.results.selection import Selection
from jaxaft.selection.results.tables import Shares
from jaxaft.selection.search.pruning import BudgetError

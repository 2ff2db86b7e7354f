"""What a search found, as tables, refits, averages, a report and figures."""

from jaxaft.selection.results.averaging import Average
from jaxaft.selection.results.curves import Curves, read_curves
from jaxaft.selection.results.findings import Findings
from jaxaft.selection.results.selection import Selection, read_selection
from jaxaft.selection.results.tables import Shares

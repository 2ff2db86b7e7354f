"""From a frame and a formula to checked arrays and named terms."""

from jaxaft.design.build import Data, Design, build_design
from jaxaft.design.distributions import find_distribution
from jaxaft.design.messages import DataWarning
from jaxaft.design.terms import INTERCEPT, Term

__all__ = [
    "INTERCEPT",
    "Data",
    "DataWarning",
    "Design",
    "Term",
    "build_design",
    "find_distribution",
]

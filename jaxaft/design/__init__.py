"""From a frame and a formula to checked arrays and named terms."""

from jaxaft.design.build import build_design
from jaxaft.design.distributions import check_scale, find_distribution
from jaxaft.design.observed import read_observed
from jaxaft.design.options import Options, check_choice, check_numbers
from jaxaft.design.rows import Design
from jaxaft.design.specification import Specification
from jaxaft.design.surv import Surv
from jaxaft.design.tables import Table, Tabular
from jaxaft.design.terms import INTERCEPT, Term
from jaxaft.design.times import Times

"""From data to a maximum: `prepare` makes a `Problem`, and `solve` maximises its likelihood."""

from jaxaft.core.solver.columns import Columns
from jaxaft.core.solver.coordinates import Coordinates
from jaxaft.core.solver.kernel import Expansion, expand
from jaxaft.core.solver.newton import MAX_ITERATIONS
from jaxaft.core.solver.outcome import Estimate, Solution
from jaxaft.core.solver.problem import Problem, prepare
from jaxaft.core.solver.solving import Effort, solve

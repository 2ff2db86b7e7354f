"""From a design to a model's numbers: by likelihood, least squares, ranks or inverse weighting."""

from jaxaft.estimators.base import Estimator, Fitted
from jaxaft.estimators.distribution_free import DistributionFree
from jaxaft.estimators.influence import by_row
from jaxaft.estimators.likelihood import Likelihood
from jaxaft.estimators.model import Model, NoEstimate, parameter_names
from jaxaft.estimators.nonparametric import step_line

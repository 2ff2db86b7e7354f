"""The data, and the log-likelihood of each of their rows."""

from jaxaft.core.likelihood.data import Data, Params, Predictors
from jaxaft.core.likelihood.response import Response
from jaxaft.core.likelihood.rows import row_loglik, row_terms
from jaxaft.core.likelihood.sampling import PowerSampling, Sampling, WeightTable

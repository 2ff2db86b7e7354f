"""The data, and the log-likelihood of each of their rows."""

from jaxaft.core.likelihood.data import LOCATION, LOG_SCALE, Data, Params, Predictors
from jaxaft.core.likelihood.response import Response, interval_censored, right_censored
from jaxaft.core.likelihood.rows import loglik, row_loglik, row_terms
from jaxaft.core.likelihood.sampling import PowerSampling, Sampling, WeightTable

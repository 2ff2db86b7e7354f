"""The distributions of log T = x'β + σW."""

from jaxaft.core.distributions.base import Distribution, Parameter
from jaxaft.core.distributions.custom import (
    Custom,
    SmoothAtZero,
    as_distribution,
    takes_distribution,
)
from jaxaft.core.distributions.law import Law
from jaxaft.core.distributions.standard import BY_NAME, WEIBULL

"""The resamples' weights, and the bootstrap that refits under them."""

from jaxaft.resampling.bootstrap import Bootstrap, Refit, bootstrap, in_resamples
from jaxaft.resampling.resamples import Resamples
from jaxaft.resampling.schemes import CASES, Scheme

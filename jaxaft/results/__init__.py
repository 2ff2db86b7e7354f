"""One fitted model: its summary, predictions, tests and checks."""

from jaxaft.results.comparison import LikelihoodRatio
from jaxaft.results.fit import Fit, fit_design, lr_test
from jaxaft.results.new_rows import Interval
from jaxaft.results.size_biased import SizeBiasedFit
from jaxaft.results.stationarity import StationarityTest
from jaxaft.results.summary import Summary

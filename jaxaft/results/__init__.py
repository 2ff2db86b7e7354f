"""One fitted model: its summary, predictions, tests and checks."""

from jaxaft.results.comparison import LikelihoodRatio
from jaxaft.results.evaluation import Query, evaluate_at
from jaxaft.results.fit import Fit, fit_design, lr_test, read_fit
from jaxaft.results.new_rows import Interval, NewRows
from jaxaft.results.prediction import Predictions
from jaxaft.results.size_biased import SizeBiasedFit, read_size_biased_fit
from jaxaft.results.stationarity import StationarityTest, check_stationarity, stationarity_notes
from jaxaft.results.summary import Summary

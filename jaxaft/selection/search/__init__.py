"""Searches a plan's candidates in the data and in each resample."""

from jaxaft.selection.search.envelopes import ENVELOPES, Envelopes, monte_carlo_error, sum_by_model
from jaxaft.selection.search.frontier import EnvelopeFrontier
from jaxaft.selection.search.runner import Runner
from jaxaft.selection.search.top_k import TopK

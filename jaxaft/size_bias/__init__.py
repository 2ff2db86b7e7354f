"""Regression on size-biased samples that assumes no distribution."""

from jaxaft.size_bias.entry import regress_design, size_biased_regression
from jaxaft.size_bias.result import SizeBiasedFit

__all__ = ["SizeBiasedFit", "regress_design", "size_biased_regression"]

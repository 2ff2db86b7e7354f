"""Model selection curves over every subset of terms, and their stability under resampling."""

from jaxaft.selection.entry import select
from jaxaft.selection.result import Selection

__all__ = ["Selection", "select"]

"""Model selection curves over every subset of terms, and their stability under resampling."""

from jaxaft.selection.results import Average, Curves, Selection, Shares

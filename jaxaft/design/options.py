"""The options that `fit` and `select` share, and the weights and clusters that they name."""

import math
from collections.abc import Collection
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Floats, Integers
from jaxaft.core.likelihood import PowerSampling
from jaxaft.design import columns


@dataclass(frozen=True, eq=False)
class Options:
    weights: Any = None
    weight_kind: str | None = None
    cluster: Any = None
    robust: bool | None = None
    scale: str | float | None = None
    sampling: Any = None
    population: Any = None
    population_counts: Any = None
    is_time: bool = True
    """If not, the response is any number, and is held where the times would be."""

    def __post_init__(self) -> None:
        if self.weight_kind not in (None, "frequency", "sampling"):
            raise ValueError(
                f"weight_kind= is 'frequency' or 'sampling', not {self.weight_kind!r}."
            )
        if self.weight_kind == "sampling" and self.weights is None:
            raise ValueError("weight_kind='sampling' needs weights=, such as a column's name.")
        if self.robust not in (None, True, False):
            raise ValueError(f"robust= is True or False, not {self.robust!r}.")
        is_fixed = isinstance(self.scale, Real) and 0 < float(self.scale) < math.inf
        if not (self.scale is None or isinstance(self.scale, str) or is_fixed):
            raise ValueError(
                f"scale= takes a positive number or terms such as '~ sex', not {self.scale!r}."
            )
        self._check_sampling()

    @classmethod
    def named(cls, function: str, options: dict[str, Any]) -> Self:
        """From a public function's `**options`."""
        known = [field.name for field in fields(cls) if field.name != "is_time"]
        for name in options.keys() - set(known):
            raise TypeError(f"{function}() takes no {name}=. {messages.suggestion(name, known)}")
        return cls(**options)

    def _check_sampling(self) -> None:
        is_function = callable(self.sampling) and not isinstance(self.sampling, type)
        if not (isinstance(self.sampling, PowerSampling | None) or is_function):
            raise ValueError(
                "sampling= takes jaxaft.SizeBiased(order=1), jaxaft.LengthBiased(), "
                f"jaxaft.CurrentDuration() or a function w(t, x), not {self.sampling!r}."
            )
        if self.population is not None and self.sampling is None:
            raise ValueError(
                "population= needs sampling=. Only a biased sample's covariates say anything "
                "about the coefficients."
            )
        if self.population_counts is not None and self.population is None:
            raise ValueError("population_counts= needs population=, the rows that it counts.")

    def reserved(self, names: Collection[str]) -> tuple[str, ...]:
        """The columns that '.' leaves out."""
        given = self.weights, self.cluster
        return tuple(name for name in given if isinstance(name, str) and name in names)


def check_numbers(whole: dict[str, tuple[Any, int]], positive: dict[str, Any]) -> None:
    """By option: a whole number and its least value, or a positive number or None."""
    for name, (value, least) in whole.items():
        if not (isinstance(value, Integral) and least <= int(value) < 2**63):
            raise ValueError(f"{name}= takes a whole number from {least} up, not {value!r}.")
    for name, value in positive.items():
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise ValueError(f"{name}= takes a positive, finite number, not {value!r}.")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"Unknown {name} {value!r}. The choices are {messages.listing(choices)}.")


def read_weights(name: str, column: pd.Series, labels: pd.Index) -> Floats:
    """NaN where a weight is missing."""
    values = columns.plain_bound(name, column, labels)
    if values.dtype.kind not in "biuf" and not set(pd.Series(values).dropna()) <= {0, 1}:
        raise ValueError(f"{name!r} holds {messages.listing(pd.unique(values))}, not weights.")
    weights = values.astype(float)
    if (bad := (weights < 0) | (weights == np.inf)).any():
        raise ValueError(
            f"The weight {name!r} is negative or infinite in {messages.rows(labels[bad])}. "
            "Correct how those weights were computed: an infinite one is the inverse of a chance "
            "of 0."
        )
    if not (weights > 0).any():
        raise ValueError(f"The weight {name!r} is 0 or missing in every row.")
    return weights


def read_clusters(name: str, column: pd.Series, labels: pd.Index) -> Integers:
    codes, clusters = pd.factorize(read_identifiers(name, column, labels))
    if len(clusters) < 2:
        raise ValueError(f"{name!r} has one value, but robust errors need many clusters.")
    return codes


def read_identifiers(name: str, column: pd.Series, labels: pd.Index) -> pd.Series:
    """Values that only say which rows belong together."""
    values = columns.as_series(columns.plain(name, column, labels))
    if column.dtype.kind == "f":
        exact = 2.0 ** (np.finfo(str(column.dtype)).nmant + 1)
        if (rounded := (values.abs() >= exact).to_numpy()).any():
            raise ValueError(
                f"{name!r} holds floats that are too large to keep every digit, in "
                f"{messages.rows(labels[rounded])}, so different identifiers may have merged. Read "
                "the column from its source again, as text or as 'Int64'."
            )
    return values

"""Ways to resample: each gives a count or a weight to every row, repeated row or cluster."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import messages
from jaxaft.arrays import Floats, Integers
from jaxaft.design import Design, Table, Tabular, columns
from jaxaft.design.options import read_identifiers

_KINDS = {
    "cases": "drawn with replacement",
    "subsample": "drawn without replacement",
    "exponential": "with exponential weights",
}
# The share of the units that a bootstrap resample holds.
_SUBSAMPLE = 1 - math.exp(-1)
_MAX_SUBSAMPLED_UNITS = 10**9


def unit_counts(design: Design) -> Floats:
    """How many exchangeable units each cluster, or else each row, stands for."""
    spec = design.spec
    return design.weights if spec.has_repeats else np.ones(spec.clusters or spec.rows)


@dataclass(frozen=True, eq=False)
class Scheme:
    kind: str = "cases"
    size: int | None = None
    """How many units a resample draws, if not all."""
    strata: Integers | None = None
    """Of the clusters, or else of the rows."""
    strata_name: str | None = None

    @classmethod
    def of(cls, kind: str, size: Any, stratify: Any, design: Design, data: Tabular) -> Self:
        if kind not in _KINDS:
            raise ValueError(f"Unknown resample={kind!r}. {messages.suggestion(str(kind), _KINDS)}")
        if kind == "exponential" and not (size is None and stratify is None):
            raise ValueError(
                "Exponential weights keep every row, so they take neither resample_size= nor "
                "stratify=."
            )
        counts = unit_counts(design)
        if kind == "subsample" and ((counts % 1).any() or counts.sum() >= _MAX_SUBSAMPLED_UNITS):
            raise ValueError(
                "Subsampling needs frequency weights that are whole, with a sum below 1e9. Use "
                "resample='cases', or weight_kind='sampling'."
            )
        size = _SUBSAMPLE if size is None and kind == "subsample" else size
        size = _read_size(size, kind, counts)
        return cls(kind, size, *(() if stratify is None else _read_strata(stratify, design, data)))

    @property
    def is_plain(self) -> bool:
        return self.kind == "cases" and self.size is None and self.strata_name is None

    @property
    def description(self) -> str:
        size = "" if self.size is None else f"{self.size:,} units "
        within = "" if self.strata_name is None else f", within the strata of {self.strata_name}"
        return f"{size}{_KINDS[self.kind]}{within}"

    def draw(self, rng: np.random.Generator, counts: Floats) -> NDArray:
        if self.kind == "exponential":
            return rng.standard_gamma(counts)
        totals = np.array([counts[members].sum() for members in self._members])
        wanted = totals * (self.size or round(totals.sum())) / totals.sum()
        # Rounding the running total keeps the sum, and each stratum within one of its share.
        sizes, drawn = np.diff(np.cumsum(wanted).round(), prepend=0), np.zeros(len(counts))
        for members, total, size in zip(self._members, totals, sizes.astype(int), strict=True):
            if self.kind == "cases":
                drawn[members] = rng.multinomial(size, counts[members] / total)
            else:
                drawn[members] = rng.multivariate_hypergeometric(counts[members].astype(int), size)
        return drawn

    @cached_property
    def _members(self) -> list[Any]:
        if self.strata is None:
            return [slice(None)]
        order = np.argsort(self.strata, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.strata))[:-1])


def _read_size(size: Any, kind: str, counts: Floats) -> int | None:
    if size is None:
        return None
    units = round(counts.sum())
    most = units - (kind == "subsample")
    is_share = isinstance(size, Real) and not isinstance(size, Integral) and 0 < float(size) <= 1
    count = round(size * units) if is_share else size
    if not (isinstance(count, Integral) and 2 <= int(count) <= most):
        raise ValueError(
            f"resample_size= takes a share such as 0.5, or a whole number from 2 to {most:,}, of "
            f"the {units:,} units that are resampled; not {size!r}."
        )
    return int(count)


def _read_strata(stratify: Any, design: Design, data: Tabular) -> tuple[Integers, str]:
    if isinstance(stratify, str) and stratify == "event":
        name, values = "event", pd.Series(design.times.has_event)
    else:
        name, column = Table(data).beside(stratify, "stratify")
        column = column[design.complete]
        if (missing := columns.is_missing(column)).any():
            raise ValueError(
                f"{name!r} is missing in {design.frame.where(missing)}, so those rows have no "
                "stratum. Give them a level of their own."
            )
        values = read_identifiers(name, column, design.frame.labels)
    strata = pd.factorize(values)[0]
    if design.cluster is not None:
        by_row, strata = strata, np.zeros(design.cluster.max() + 1, np.intp)
        strata[design.cluster] = by_row
        if (mixed := strata[design.cluster] != by_row).any():
            raise ValueError(
                f"{name!r} varies within the cluster of {design.frame.where(mixed)}, but clusters "
                "are drawn whole. Stratify by something that each cluster shares."
            )
    if (np.bincount(strata, unit_counts(design)) < 2).mean() > 0.5:
        raise ValueError(
            f"Most strata of {name!r} hold a single unit, which every resample would repeat. "
            "Group its values first, as with pd.qcut(column, 4)."
        )
    return strata, name


CASES = Scheme()

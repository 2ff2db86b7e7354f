"""A model's terms and a description of its data: all that is left when the rows are not kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Flags
from jaxaft.core.likelihood import Data
from jaxaft.design import columns, gaps
from jaxaft.design.formula import markers, parse_terms, spell
from jaxaft.design.frame import Frame
from jaxaft.design.names import Names
from jaxaft.design.source import Source
from jaxaft.design.tables import Table
from jaxaft.design.terms import INTERCEPT, Coding, Term


@dataclass(frozen=True, eq=False)
class Specification:
    formula: str
    response: str
    names: Names
    location: Coding
    offset: Coding | None
    """A column per offset."""
    scale: Coding | None
    """The terms of log σ, or a column per stratum."""
    scale_formula: str | None
    fixed_scale: float | None
    ordered: dict[str, list[Any]]
    """The levels of ordered columns, which comparisons in a term rely on."""
    rows: int
    counts: dict[str, float]
    """How many times are exact, right-, left- and interval-censored, and how many enter late."""
    weight_kind: str | None
    clusters: int | None
    robust: bool
    notes: tuple[str, ...]
    """What reports should say of how the data were read."""
    sampling: str | None = None
    """One of size_biased, length_biased, current_duration and function."""
    order: float | None = None
    """The power of T in a unit's chance to be sampled."""
    population: int | None = None
    """The size of the reference sample."""
    cluster_column: str | None = None
    """The column that the formula's own cluster() names."""

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return self.location.terms

    @property
    def columns(self) -> tuple[str, ...]:
        return self.location.columns

    @property
    def has_intercept(self) -> bool:
        return self.columns[:1] == (INTERCEPT,)

    @property
    def has_repeats(self) -> bool:
        """Whether a weight stands for that many independent rows."""
        return self.weight_kind == "frequency" and not self.clusters

    @property
    def has_design_effect(self) -> bool:
        """Whether the likelihood overstates the evidence, as it takes the rows for independent."""
        return bool(self.clusters) or self.weight_kind == "sampling"

    @property
    def strata(self) -> pd.Index | None:
        if self.scale is None or self.scale_formula is not None:
            return None
        (levels,) = self.scale.levels.values()
        return pd.Index(levels, name=self.scale.term_names[0].removeprefix("strata(")[:-1])

    @property
    def n(self) -> float:
        """The rows, or the sum of their frequency weights."""
        return self.events + self.counts["right"]

    @property
    def events(self) -> float:
        return self.counts["exact"] + self.counts["left"] + self.counts["interval"]

    @property
    def title(self) -> str:
        return self.formula + (f", scale {self.scale_formula}" if self.scale_formula else "")

    def sample_size(self, *, with_events: bool = True) -> str:
        """Such as '228 rows, 165 events'."""
        size = messages.count(self.rows, "row")
        if self.weight_kind == "frequency":
            size = f"{messages.count(self.n, 'subject')} in {size}"
        size += messages.when(self.weight_kind == "sampling", " with sampling weights")
        size += f" in {messages.count(self.clusters, 'cluster')}" if self.clusters else ""
        counts = self.counts
        inexact = [f"{counts[k]:,.12g} {k}-censored" for k in ("left", "interval") if counts[k]]
        if not with_events or self.sampling not in (None, "length_biased"):
            return size
        size += f", {messages.count(self.events, 'event')}"
        size += f" ({messages.join(inexact)})" if inexact else ""
        delayed = 0 if self.sampling else self.counts["delayed"]
        return size + messages.when(delayed, f", {delayed:,.12g} with delayed entry")

    @property
    def sampling_lines(self) -> list[str]:
        """How the rows were sampled, for a heading."""
        if self.sampling is None:
            return []
        scheme = {
            "size_biased": f"Size-biased sample of order {self.order or 0:g}",
            "length_biased": "Length-biased prevalent cohort",
            "current_duration": "Current durations",
            "function": "Sample drawn with weight w(t, x)",
        }[self.sampling]
        if self.population:
            scheme += f", with the covariates of {self.population:,} units of the population"
        return [f"{scheme}. The model is the population's."]

    def spelled(self, location: Coding) -> str:
        """The formula with these terms, and all that stands beside them."""
        offsets = [offset for (offset,) in self.offset.formula] if self.offset else []
        strata = self.scale.formula[0][0] if self.scale and not self.scale_formula else None
        calls = markers(offsets, strata, self.cluster_column, self.names)
        return spell(self.response, location.formula, calls, self.names)

    def find_term(self, text: str) -> int:
        """The position of a term, given as reports name it or as a formula would."""
        known = [term.name for term in self.terms]
        if text in known:
            return known.index(text)
        try:
            _, factors = parse_terms(text, self.names)
            return [term.factors == set(factors) for term in self.terms].index(True)
        except ValueError:
            raise ValueError(
                f"{text!r} is not a term of the formula. {messages.suggestion(text, known)}"
            ) from None

    def read(self, table: Table) -> tuple[Data | None, Flags]:
        """New data's complete rows, coded as the fitted data were; and which rows those are."""
        codings = [coding for coding in (self.location, self.offset, self.scale) if coding]
        expressions = [factor for coding in codings for factor in coding.factors]
        source = Source.of(table, self.names, " ".join(expressions))
        needed, _ = gaps.split(expressions, self.names)
        complete = np.ones(len(table.labels), bool)
        for name in needed & source.missing.keys():
            complete &= ~source.missing[name]
        if not complete.any():
            return None, complete
        frame = self.with_order(source.read(complete))
        if frame.gaps:
            known = ~np.any([coding.lacking(frame) for coding in codings], axis=0)
            complete[complete], frame = known, frame.take(known)
        return self.covariates(frame) if complete.any() else None, complete

    def with_order(self, frame: Frame) -> Frame:
        """New rows, whose ordered columns get the fitted levels."""
        for name in self.ordered.keys() & frame.columns.keys():
            frame.columns[name] = columns.with_levels(
                frame.show(name), frame.columns[name], self.ordered[name], frame.labels
            ).as_ordered()
        return frame

    def covariates(self, frame: Frame) -> Data:
        x = self.location.apply(frame)
        offset = self.offset.apply(frame).sum(axis=1) if self.offset else None
        return Data.of(x, None, offset, self.scale.apply(frame) if self.scale else None)

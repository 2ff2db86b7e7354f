"""Exact shares of resamples, read from their envelopes' knots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from jaxaft import core
from jaxaft.selection.candidates import Flags
from jaxaft.selection.frontier import Segments
from jaxaft.selection.models import Floats, Integers, Models
from jaxaft.selection.search import Outcome

_COUNTED = core.Status.UNBOUNDED, core.Status.NOT_CONVERGED, core.Status.SHAPE_AT_LIMIT


@dataclass(frozen=True, eq=False)
class Envelopes:
    """The envelopes of one or more replicates."""

    segments: Segments
    endings: Integers
    """By replicate and `Status`, how many candidates failed or reached the shape's limit."""

    @classmethod
    def join(cls, outcomes: list[Outcome]) -> Self:
        segments, endings = zip(*outcomes, strict=True)
        models, start, stop = zip(*segments, strict=True)
        firsts = np.cumsum([0, *map(len, endings)])
        renumbered = [
            part._replace(replicate=part.replicate + first)
            for part, first in zip(models, firsts, strict=False)
        ]
        joined = Segments(Models.join(renumbered), np.concatenate(start), np.concatenate(stop))
        return cls(joined, np.concatenate(endings))

    def part(self, start: int, stop: int) -> Self:
        """A range of the replicates, numbered from 0."""
        replicate = self.segments.models.replicate
        models, *knots = self.segments.take((start <= replicate) & (replicate < stop))
        segments = Segments(models._replace(replicate=models.replicate - start), *knots)
        return type(self)(segments, self.endings[start:stop])

    @property
    def replicates(self) -> int:
        return len(self.endings)

    def ended(self, status: core.Status) -> Integers:
        return self.endings[:, status]

    def as_record(self) -> dict[str, Any]:
        models, start, stop = self.segments
        endings = {status.name.lower(): self.ended(status) for status in _COUNTED}
        return {"models": models._asdict(), "lambda_from": start, "lambda_to": stop} | endings

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        endings = np.zeros((len(record["unbounded"]), len(core.Status)), np.intp)
        for status in _COUNTED:
            endings[:, status] = record[status.name.lower()]
        models = Models(**record["models"])
        return cls(Segments(models, record["lambda_from"], record["lambda_to"]), endings)

    @cached_property
    def usable(self) -> int:
        """The replicates that have a candidate: the denominator of every probability."""
        return len(np.unique(self.segments.models.replicate))

    def totals(self, shares: Floats) -> tuple[Flags, Floats]:
        """The segments' shares averaged over replicates by model: the largest first, and no 0."""
        order = self.segments.models.tie_order()
        order = order[shares[order] > 0]
        models = self.segments.models.take(order)
        terms, firsts = models.terms, np.flatnonzero(models.differs_from_previous())
        totals = np.add.reduceat(shares[order], firsts) / self.usable
        falling = np.argsort(-totals.round(9), kind="stable")
        return terms[firsts[falling]], totals[falling]

    def catheti(self, lambda_max: float) -> Floats:
        """Each segment's length within [0, lambda_max]."""
        _, start, stop = self.segments
        return np.minimum(stop, lambda_max) - np.minimum(start, lambda_max)

    def winners(self, lambda_max: float) -> Flags:
        """Each replicate's segment with the longest cathetus; of those that tie, the smallest."""
        replicate, catheti = self.segments.models.replicate, self.catheti(lambda_max)
        longest = np.zeros(self.replicates)
        np.maximum.at(longest, replicate, catheti)
        tied = np.flatnonzero((catheti >= longest[replicate] - core.TIE_TOLERANCE) & (catheti > 0))
        winners = np.zeros(len(replicate), bool)
        winners[tied] = np.append(np.diff(replicate[tied]) != 0, True)
        return winners

    def leading(self, lam: float) -> Flags:
        """The one segment of each replicate that ranks first at λ."""
        start, stop = self._intervals
        return (start <= lam) & (lam < stop)

    def shares(self, counted: Flags, lambdas: Floats) -> Floats:
        """By λ and column of `counted`, the share of replicates that such a segment leads."""
        passed = []
        for edges in self._intervals:
            order = np.argsort(edges)
            running = np.zeros((len(edges) + 1, counted.shape[1]), np.int32)
            np.cumsum(counted[order], axis=0, out=running[1:])
            passed.append(running[np.searchsorted(edges[order], lambdas, side="right")])
        return (passed[0] - passed[1]) / self.usable

    @cached_property
    def _intervals(self) -> tuple[Floats, Floats]:
        """Where each segment leads. At a knot, or within a tie of it, the smaller model does."""
        models, _, knots = self.segments
        is_last = np.append(np.diff(models.replicate) != 0, True)
        fall = np.where(is_last, 1, models.size - np.roll(models.size, -1))
        stop = np.where(is_last, np.inf, knots - core.TIE_TOLERANCE / fall)
        return np.where(np.roll(is_last, 1), -np.inf, np.roll(stop, 1)), stop

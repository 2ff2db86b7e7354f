"""Exact shares of resamples, read from their envelopes' knots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from jaxaft import core
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.core import Status
from jaxaft.selection.models import MODELS, Models, join
from jaxaft.selection.search.frontier import Segments
from jaxaft.storage import Record, Schema


@dataclass(frozen=True, eq=False)
class Envelopes:
    """The envelopes of one or more replicates."""

    segments: Segments
    endings: Integers
    """By replicate and `Status`, how many candidates failed or reached a shape's limit."""

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        segments, endings = [part.segments for part in parts], [part.endings for part in parts]
        models, start, stop = zip(*segments, strict=True)
        firsts = np.cumsum([0, *map(len, endings)])
        parts_and_firsts = zip(models, firsts, strict=False)
        renumbered = [own._replace(replicate=own.replicate + i) for own, i in parts_and_firsts]
        joined = Segments(join(renumbered), np.concatenate(start), np.concatenate(stop))
        return cls(joined, np.concatenate(endings))

    def part(self, start: int, stop: int) -> Self:
        """A range of the replicates, numbered from 0."""
        replicate = self.segments.models.replicate
        models, *knots = self.segments.take((start <= replicate) & (replicate < stop))
        segments = Segments(models._replace(replicate=models.replicate - start), *knots)
        return type(self)(segments, self.endings[start:stop])

    def of_term(self, place: int) -> Self:
        """With that term's flag alone."""
        models = self.segments.models
        segments = self.segments._replace(models=models._replace(terms=models.terms[:, [place]]))
        return type(self)(segments, self.endings)

    @property
    def replicates(self) -> int:
        return len(self.endings)

    def ended(self, status: core.Status) -> Integers:
        return self.endings[:, status]

    @cached_property
    def usable(self) -> int:
        """The replicates that have a candidate: the denominator of every probability."""
        return len(np.unique(self.segments.models.replicate))

    def totals(self, shares: Floats) -> tuple[Flags, Floats, Floats]:
        """The models with a share, the largest first; its mean over replicates; and its error."""
        models, sums, squares = sum_by_model(self.segments.models, shares)
        mean = sums / self.usable
        falling = np.argsort(-mean.round(9), kind="stable")
        error = monte_carlo_error(mean, self.usable, squares / self.usable)
        return models.terms[falling], mean[falling], error[falling]

    def together(self, shares: Floats) -> tuple[Floats, Floats]:
        """For each pair of terms, the mean share of the models that hold both; and its error."""
        models = self.segments.models.take(shares > 0)
        shares, firsts = shares[shares > 0], np.flatnonzero(np.diff(models.replicate, prepend=-1))
        mean, squares = np.zeros((2, *[models.terms.shape[1]] * 2))
        for term, holds in enumerate(models.terms.T):
            by_replicate = np.add.reduceat(models.terms * (shares * holds)[:, None], firsts)
            mean[term], squares[term] = by_replicate.mean(axis=0), (by_replicate**2).mean(axis=0)
        return mean, monte_carlo_error(mean, self.usable, squares)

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

    def chosen(self, lam: float | None, lambda_max: float) -> Flags:
        return self.winners(lambda_max) if lam is None else self.leading(lam)

    def lengths(self, lam: float | None, lambda_max: float) -> Floats:
        """Each segment's share of its replicate: at one λ, or over [0, lambda_max]."""
        if lam is None:
            return self.catheti(lambda_max) / lambda_max
        return self.leading(lam).astype(float)

    def leaders(self, lambdas: Floats) -> Integers:
        """By λ and usable replicate, the segment that ranks first."""
        return np.array([np.flatnonzero(self.leading(lam)) for lam in lambdas])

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
        fall = np.where(is_last, 1, models.penalty - np.roll(models.penalty, -1))
        stop = np.where(is_last, np.inf, knots - core.TIE_TOLERANCE / fall)
        return np.where(np.roll(is_last, 1), -np.inf, np.roll(stop, 1)), stop


class _EnvelopesSchema(Schema):
    """A file holds the counts of three endings, each under its own key."""

    _COUNTED = (
        ("unbounded", Status.UNBOUNDED),
        ("not_converged", Status.NOT_CONVERGED),
        ("shape_at_limit", Status.SHAPE_AT_LIMIT),
    )

    def write(self, value: Any) -> Any:
        counts = value and {key: value.ended(status) for key, status in self._COUNTED}
        return value and super().write(value.segments) | counts

    def read(self, record: Record | None, **more: Any) -> Any:
        if record is None:
            return None
        endings = np.zeros((len(record["unbounded"]), len(Status)), np.intp)
        for key, status in self._COUNTED:
            endings[:, status] = record[key]
        return Envelopes(super().read(record), endings)


ENVELOPES = _EnvelopesSchema(Segments, "lambda_from", "lambda_to", models=("models", MODELS))


def sum_by_model(models: Models, shares: Floats) -> tuple[Models, Floats, Floats]:
    """The models that have a share, in tie order; and the sums of their shares and its squares."""
    order = models.tie_order()
    order = order[shares[order] > 0]
    firsts = np.flatnonzero(models.take(order).differs_from_previous())
    sums, squares = (np.add.reduceat(shares[order] ** power, firsts) for power in (1, 2))
    return models.take(order[firsts]), sums, squares


def monte_carlo_error(mean: Any, count: Any, mean_square: Any = None) -> Any:
    """Of a mean over replicates. Without a mean square, each replicate gave 0 or 1."""
    return np.sqrt(np.maximum((mean if mean_square is None else mean_square) - mean**2, 0) / count)

"""The drop-one-term tree, which reaches every candidate once.

A branch is a model and all the models got by dropping some of its `free` terms. Its i-th child
drops the i-th free term and fixes those before it. Strong terms come first, so the large
branches are the ones that lack a strong term, and they are the easiest to rule out.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.selection.models import join
from jaxaft.selection.planning import Candidates
from jaxaft.selection.search.lanes import Fits
from jaxaft.selection.search.quadratic import Wald, restrict

Ceiling = Callable[[Integers, Integers, Integers], Floats]
"""The highest loss that a replicate could use, at a size between two others."""
# Wald statistics overstate what strong terms are worth, and a one-step bound has slack.
_WALD_SHARE = 0.75


class Branches(NamedTuple):
    """Branches of any replicates, a row each."""

    replicate: Integers
    terms: Flags
    free: Flags
    smallest: Integers
    """The size of the branch's smallest model."""
    bound: Floats
    """No model in the branch has a lower loss."""
    start: Floats
    expected_work: Floats
    """Grows with the Newton steps that the fit will need; infinite if `start` is not to be used."""
    parent: Integers
    """The parent's place in a `ParentCheck`, or −1."""

    def take(self, rows: Integers | slice) -> Self:
        if isinstance(rows, slice):
            return type(self)._make(field[rows] for field in self)
        return type(self)._make(field.take(rows, axis=0) for field in self)


def _count(flags: Flags) -> Integers:
    # Faster than a sum along so short an axis.
    return np.einsum("nt->n", flags, dtype=np.int16, casting="safe")


class _Drops(NamedTuple):
    """Children, by the place in their parent's order of the first term that each one drops."""

    parent: Integers
    place: Integers
    free: Flags
    smallest: Integers
    ceiling: Floats


class Tree:
    """Makes branches."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates, self._wald = candidates, Wald(candidates)
        self._staying = ~candidates.holds
        self._others = ~np.eye(len(candidates.holds), dtype=bool)

    def roots(self, replicates: Integers, start: Floats) -> Branches:
        candidates, count = self.candidates, len(replicates)
        terms = np.ones((count, len(candidates.widths)), bool)
        free, smallest = terms & ~candidates.kept, np.full(count, candidates.size(candidates.kept))
        bound, work, parent = (np.full(count, value) for value in (-np.inf, np.inf, -1))
        starts = np.tile(start, (count, 1))
        roots = Branches(replicates, terms, free, smallest, bound, starts, work, parent)
        return self._skip_to_limit(roots)

    def children(self, parents: Branches, fits: Fits, ceiling: Ceiling) -> Branches:
        """The children that their parent's loss cannot rule out."""
        candidates = self.candidates
        bound = np.fmax(parents.bound, fits.bound)
        largest = candidates.size(parents.terms) - 1
        open_ = parents.smallest <= largest
        open_ &= bound <= ceiling(parents.replicate, parents.smallest, largest)
        rows = np.flatnonzero(open_)
        parents, largest = parents._replace(bound=bound).take(rows), largest[rows]

        strength = self._wald.strengths(fits, rows, parents.free)
        # Free terms sort first.
        order = np.argsort(-strength, axis=1, kind="stable")
        drops = self._live_drops(parents, order, largest, ceiling)
        parent, bound = drops.parent, parents.bound[drops.parent]
        term = order[parent, drops.place]
        staying = self._staying.take(term, axis=0)

        # Where only its smallest model is wanted, any model that holds that one can rule it out.
        # So the branch sheds terms until it should be dead, and none of the steps is fitted.
        larger = ceiling(parents.replicate[parent], drops.smallest + 1, largest[parent])
        lanes, count = np.flatnonzero(bound > larger), _count(parents.free)
        lacking = (drops.ceiling[lanes] - bound[lanes]) / _WALD_SHARE
        term, place = term[lanes], drops.place[lanes]
        while len(lanes):
            own = parent[lanes]
            lacking, place = lacking - strength[own, term], place + 1
            more = np.flatnonzero((lacking > 0) & (place < count[own]))
            lanes, lacking, place = lanes[more], lacking[more], place[more]
            term = order[own[more], place]
            staying[lanes] &= self._staying.take(term, axis=0)

        children = self._drop(parents, fits, rows, parent, staying)
        children = children._replace(free=drops.free & staying, smallest=drops.smallest)
        return self._skip_to_limit(children)

    def drop_weakest(self, parents: Branches, fits: Fits) -> Branches:
        """One step of backward elimination, for the parents that have a term left to drop."""
        rows = np.flatnonzero(parents.free.any(axis=1))
        parents = parents.take(rows)
        strength = self._wald.strengths(fits, rows, parents.free)
        per_column = np.where(parents.free, strength / self.candidates.charges, np.inf)
        # From the end, so that an interaction leaves before a margin that ties with it.
        weakest = per_column.shape[1] - 1 - per_column[:, ::-1].argmin(axis=1)
        return self._drop(parents, fits, rows, np.arange(len(rows)), self._staying[weakest])

    def _live_drops(
        self, parents: Branches, order: Integers, largest: Integers, ceiling: Ceiling
    ) -> _Drops:
        """Each child fixes one more term than the last, so those after a dead one are dead."""
        candidates, stop = self.candidates, _count(parents.free)
        if candidates.max_terms < len(candidates.widths):
            fixed = _count(parents.terms & ~parents.free)
            stop = np.minimum(stop, candidates.max_terms - fixed + 1)
        parent, most = np.arange(len(stop)), ceiling(parents.replicate, parents.smallest, largest)
        parts = [_Drops(parent, np.zeros_like(parent), parents.free, parents.smallest, most)]
        while len((last := parts[-1]).parent):
            parent, term = last.parent, order[last.parent, len(parts) - 1]
            smallest = last.smallest + candidates.charges.take(term)
            most = ceiling(parents.replicate[parent], smallest, largest[parent])
            live = np.flatnonzero((len(parts) < stop[parent]) & (parents.bound[parent] <= most))
            free = last.free.take(live, axis=0) & self._others.take(term[live], axis=0)
            place = np.full(len(live), len(parts))
            parts.append(_Drops(parent[live], place, free, smallest[live], most[live]))
        return join(parts)

    def _drop(
        self, parents: Branches, fits: Fits, rows: Integers, parent: Integers, staying: Flags
    ) -> Branches:
        terms = parents.terms.take(parent, axis=0)
        leaving = (terms & ~staying).take(self.candidates.term_of_column, axis=1)
        return Branches(
            parents.replicate[parent],
            terms & staying,
            parents.free.take(parent, axis=0) & staying,
            parents.smallest[parent],
            parents.bound[parent],
            *restrict(fits, rows[parent], leaving),
            parents.parent[parent],
        )

    def _skip_to_limit(self, branches: Branches) -> Branches:
        """A branch whose fixed terms fill `max_terms` holds just one candidate."""
        if self.candidates.max_terms == len(self.candidates.widths):
            return branches
        fixed = branches.terms & ~branches.free
        jump = (_count(fixed) == self.candidates.max_terms) & branches.free.any(axis=1)
        return branches._replace(
            terms=np.where(jump[:, None], fixed, branches.terms),
            free=branches.free & ~jump[:, None],
            expected_work=np.where(jump, np.inf, branches.expected_work),
        )

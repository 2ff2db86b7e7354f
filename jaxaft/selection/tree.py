"""The drop-one-term tree, which reaches every candidate once.

A branch is a model and all the models got by dropping some of its `free` terms. Its i-th child
drops the i-th free term and fixes those before it. Strong terms come first, so the large
branches are the ones that lack a strong term, and they are the easiest to rule out.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxaft.selection.candidates import Candidates
from jaxaft.selection.fitter import Fits
from jaxaft.selection.models import Flags, Floats, Integers

Admits = Callable[[Integers, Floats, Integers, Integers], Flags]
"""Whether a replicate could use a model with at least this loss and a size between two others."""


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
    strain: Floats
    """Grows with the Newton steps that the fit will need; infinite if `start` is not to be used."""
    parent: Integers
    """The parent's place in a `Lineage`, or −1."""

    def take(self, rows: Integers | slice) -> Self:
        if isinstance(rows, slice):
            return type(self)._make(field[rows] for field in self)
        return type(self)._make(field.take(rows, axis=0) for field in self)


def _count(flags: Flags) -> Integers:
    # Faster than a sum along so short an axis.
    return np.einsum("nt->n", flags, dtype=np.int16, casting="safe")


class Tree:
    """Makes branches. Quadratic approximations order and start them, but bound nothing."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates = candidates
        self._has_dependants = np.flatnonzero(candidates.holds.sum(axis=1) > 1)
        # A term leaves together with its interactions. Drops of one width are solved together.
        leaving = candidates.holds[:, candidates.term_of_column]
        self._drop_width = leaving.sum(axis=1)
        self._drops_by_width = [
            (terms, 1 + np.nonzero(leaving[terms])[1].reshape(-1, width))
            for width in np.unique(self._drop_width)
            for terms in [np.flatnonzero(self._drop_width == width)]
        ]

    def roots(self, replicates: Integers, start: Floats) -> Branches:
        candidates, count = self.candidates, len(replicates)
        terms = np.ones((count, len(candidates.widths)), bool)
        return self._skip_to_limit(
            Branches(
                replicates,
                terms,
                terms & ~candidates.kept,
                np.full(count, candidates.size(candidates.kept)),
                np.full(count, -np.inf),
                np.tile(start, (count, 1)),
                np.full(count, np.inf),
                np.full(count, -1),
            )
        )

    def children(self, parents: Branches, fits: Fits, admits: Admits) -> Branches:
        """The children that `admits` cannot rule out by their parent's loss."""
        candidates = self.candidates
        bound = np.fmax(parents.bound, fits.bound)
        largest = candidates.size(parents.terms) - 1
        open_ = parents.smallest <= largest
        open_ &= admits(parents.replicate, bound, parents.smallest, largest)
        rows = np.flatnonzero(open_)
        parents = parents._replace(bound=bound).take(rows)

        strength, pull = self._wald(parents, fits, rows)
        order = np.argsort(-strength, axis=1, kind="stable")
        # Free terms sort first.
        live = np.arange(order.shape[1]) < _count(parents.free)[:, None]
        widths = candidates.widths.take(order)
        smallest = parents.smallest[:, None] + np.cumsum(widths, axis=1) - widths
        if candidates.max_terms < len(candidates.widths):
            fixed = _count(parents.terms & ~parents.free)
            live &= fixed[:, None] + np.arange(order.shape[1]) <= candidates.max_terms
        cells = np.flatnonzero(live)
        parent = cells // order.shape[1]
        limits = parents.bound[parent], smallest.take(cells), largest[rows[parent]]
        cells = cells[admits(parents.replicate[parent], *limits)]
        (parent, place), smallest = np.divmod(cells, order.shape[1]), smallest.take(cells)

        children = self._drop(parents, fits, rows, parent, order.take(cells), strength, pull)
        places = np.empty(order.shape, np.int16)
        np.put_along_axis(places, order, np.arange(order.shape[1], dtype=np.int16), axis=1)
        free = children.free & (places.take(parent, axis=0) > place[:, None].astype(np.int16))
        return self._skip_to_limit(children._replace(free=free, smallest=smallest))

    def drop_weakest(self, parents: Branches, fits: Fits) -> Branches:
        """One step of backward elimination, for the parents that have a term left to drop."""
        rows = np.flatnonzero(parents.free.any(axis=1))
        parents = parents.take(rows)
        strength, pull = self._wald(parents, fits, rows)
        per_column = np.where(parents.free, strength / self.candidates.widths, np.inf)
        # From the end, so that an interaction leaves before a margin that ties with it.
        weakest = per_column.shape[1] - 1 - per_column[:, ::-1].argmin(axis=1)
        return self._drop(parents, fits, rows, np.arange(len(rows)), weakest, strength, pull)

    # An overflow only spoils an order, or a start that is then not used.
    @np.errstate(all="ignore")
    def _wald(self, parents: Branches, fits: Fits, rows: Integers) -> tuple[Floats, list[Floats]]:
        """Each drop's θ'V⁻¹θ (−1 if its term is not free), and V⁻¹θ for each width of drop."""
        usable = ~np.isnan(fits.bound[rows])
        theta = fits.theta.take(rows, axis=0)
        variance = np.diagonal(fits.inverse, axis1=1, axis2=2)[rows]
        theta[~usable], variance[~usable] = 0, 1
        # Columns that are aliased or already out have variance 0.
        variance += variance <= 0
        strength = np.empty(parents.free.shape)
        pulls: list[NDArray] = []
        pull: NDArray
        for terms, columns in self._drops_by_width:
            leaving = theta[:, columns]
            if columns.shape[1] == 1:
                pull = leaving / variance[:, columns]
            else:
                block = fits.inverse[
                    rows[:, None, None, None], columns[..., None], columns[:, None]
                ]
                block = np.where(usable[:, None, None, None], block, np.float64(0))
                diagonal = np.arange(columns.shape[1])
                block[..., diagonal, diagonal] = variance[:, columns] * np.float64(1 + 1e-6)
                pull = np.linalg.solve(block, leaving[..., None])[..., 0]
            strength[:, terms] = np.einsum("ntw,ntw->nt", pull, leaving)
            pulls.append(pull)
        strength = np.where(parents.free, np.fmin(np.fmax(strength, 0), 1e300), -1)
        # A margin must come before its interactions, so that fixing one of those fixes it too.
        for term in self._has_dependants:
            strongest = strength[:, self.candidates.holds[term]].max(axis=1)
            strength[:, term] = np.where(parents.free[:, term], strongest, -1)
        return strength, pulls

    @np.errstate(all="ignore")
    def _drop(
        self,
        parents: Branches,
        fits: Fits,
        rows: Integers,
        parent: Integers,
        term: Integers,
        strength: Floats,
        pulls: list[Floats],
    ) -> Branches:
        """Drop a term from each parent, starting at the optimum of the parent's approximation."""
        fit, size = rows[parent], fits.theta.shape[1]
        by_column, move = (
            fits.inverse.reshape(-1, size),
            np.empty((len(fit), size), fits.theta.dtype),
        )
        for (terms, columns), pull in zip(self._drops_by_width, pulls, strict=True):
            these = np.flatnonzero(self._drop_width[term] == columns.shape[1])
            which = np.searchsorted(terms, term[these])
            covariance = by_column.take(
                fit[these, None] * size + columns.take(which, axis=0), axis=0
            )
            pull = pull.reshape(-1, columns.shape[1]).take(
                parent[these] * len(terms) + which, axis=0
            )
            move[these] = np.einsum("nw,nwk->nk", pull, covariance)
        strain = strength[parent, term] * np.einsum("nk,nk->n", move, move)
        staying = ~self.candidates.holds.take(term, axis=0)
        return Branches(
            parents.replicate[parent],
            parents.terms.take(parent, axis=0) & staying,
            parents.free.take(parent, axis=0) & staying,
            parents.smallest[parent],
            parents.bound[parent],
            fits.theta.take(fit, axis=0) - move,
            np.where(np.isnan(fits.bound[fit]), np.inf, strain),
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
            strain=np.where(jump, np.inf, branches.strain),
        )

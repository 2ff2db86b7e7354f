"""Branch and bound over the tree, for a group of replicates at once.

A model's loss bounds that of every model inside it, so a branch is dead once its largest model's
loss, at its smallest model's size, cannot reach the frontier.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxaft import batching
from jaxaft.core import Status
from jaxaft.selection.candidates import Flags
from jaxaft.selection.fitter import Fits, Fitter
from jaxaft.selection.frontier import Frontier, Segments
from jaxaft.selection.lineage import Lineage
from jaxaft.selection.models import Floats, Integers, Models
from jaxaft.selection.tree import Branches, Tree

_ROUND_BYTES = 2**24
# With fewer candidates, seeding and screening cost more than they save.
_MANY_CANDIDATES = 128


class Outcome(NamedTuple):
    """A group's envelopes, and by replicate and `Status` how many candidates' fits ended so."""

    segments: Segments
    endings: Integers


@dataclass(frozen=True)
class Search:
    """What all the groups of one selection share."""

    tree: Tree
    fitter: Fitter
    prune: bool
    group_size: int
    progress: batching.Progress

    def run(self, weights: Floats, frontier: Frontier) -> batching.Job[Outcome]:
        """Search the replicates whose weights are the rows of `weights`."""
        count, candidates = len(weights), self.tree.candidates
        table = self.fitter.place(weights, self.group_size)
        events = self.fitter.events(weights)
        roots = self.tree.roots(np.flatnonzero(events), self.fitter.cold_start)
        # From the same cold starts, a refit would gain nothing but a check on the bounds.
        is_final = self.fitter.is_concave or not (self.prune or self.fitter.starts_warm)
        lineage = None if is_final else Lineage(roots, reopens=self.prune)
        if self._is_large:
            yield from self._seed(table, roots, frontier)

        admits = frontier.admits if self.prune else _admits_all
        endings = np.zeros((count, len(Status)), np.intp)
        stack, unfinished = [roots], count
        while stack:
            branches = _pop(stack, self._round_size)
            sizes = candidates.size(branches.terms)
            alive = np.flatnonzero(
                admits(branches.replicate, branches.bound, branches.smallest, sizes)
            )
            # Lanes of like difficulty share a tile, since it runs as long as its slowest.
            alive = alive[np.argsort(branches.strain[alive])]
            branches, sizes = branches.take(alive), sizes[alive]
            if len(alive):
                is_candidate = self._is_candidate(branches)
                # A model past max_terms serves only as a bound, and a saturated one gives none.
                wanted = is_candidate | (self.prune & (sizes < events[branches.replicate]))
                screens = self._is_large and self.fitter.can_screen
                settle = self._screen_then_fit if screens else self._fit
                fits = yield from settle(table, branches, wanted, frontier)
                odd = is_candidate & (np.isnan(fits.bound) | (fits.status == Status.SHAPE_AT_LIMIT))
                np.add.at(endings, (branches.replicate[odd], fits.status[odd]), 1)
                if lineage:
                    branches, fits, beaten = lineage.review(branches, fits, stack)
                    stack += [beaten] * bool(len(beaten.bound))
                children = self.tree.children(branches, fits, admits)
                if len(children.bound):
                    stack.append(children)
            is_open = np.zeros(count, bool)
            for waiting in stack:
                is_open[waiting.replicate] = True
            self.progress.advance(data_sets=unfinished - int(is_open.sum()))
            unfinished = int(is_open.sum())
        return Outcome(frontier.segments(), endings)

    @cached_property
    def _round_size(self) -> int:
        inverse_bytes = 8 * len(self.fitter.cold_start) ** 2
        return batching.power_of_two(_ROUND_BYTES / inverse_bytes, 1, 8 * self.fitter.layout.call)

    @property
    def _is_large(self) -> bool:
        return self.prune and self.tree.candidates.count >= _MANY_CANDIDATES

    def _screen_then_fit(
        self, table: Array, branches: Branches, wanted: Flags, frontier: Frontier
    ) -> batching.Job[Fits]:
        """Most models are of use only as bounds, and one Newton step usually proves enough."""
        replicate, sizes = branches.replicate, self.tree.candidates.size(branches.terms)
        fits = yield from self.fitter.screen(table, replicate, branches.terms, branches.start)
        contends = self._is_candidate(branches) & frontier.admits(
            replicate, fits.bound, sizes, sizes
        )
        unsettled = wanted & (np.isnan(fits.bound) | contends)
        self.progress.advance(fits=int((wanted & ~unsettled).sum()))
        if unsettled.any():
            rest = branches._replace(start=fits.theta).take(np.flatnonzero(unsettled))
            fits.overwrite(
                unsettled, (yield from self._fit(table, rest, wanted[unsettled], frontier))
            )
        return fits

    def _is_candidate(self, branches: Branches) -> Flags:
        candidates = self.tree.candidates
        if candidates.max_terms == len(candidates.widths):
            return np.ones(len(branches.terms), bool)
        return branches.terms.sum(axis=1) <= candidates.max_terms

    def _seed(self, table: Array, branches: Branches, frontier: Frontier) -> batching.Job[None]:
        """Backward elimination, which puts a good model of most sizes on the frontier."""
        while len(branches.bound):
            fits = yield from self._fit(
                table, branches, np.ones(len(branches.bound), bool), frontier
            )
            branches = self.tree.drop_weakest(branches, fits)

    def _fit(
        self, table: Array, branches: Branches, wanted: Flags, frontier: Frontier
    ) -> batching.Job[Fits]:
        """Fit the wanted branches' largest models, and offer the candidates to the frontier."""
        warm = np.isfinite(branches.strain)
        fits = yield from self.fitter.fit(
            table, branches.replicate, branches.terms, branches.start, warm, wanted
        )
        sizes = self.tree.candidates.size(branches.terms)
        models = Models(branches.replicate, branches.terms, sizes, fits.loss)
        ranked = self._is_candidate(branches) & ~np.isnan(fits.loss)
        frontier.add(models if ranked.all() else models.take(ranked))
        self.progress.advance(fits=int(wanted.sum()))
        return fits


def _admits_all(replicate: Integers, bound: Floats, smallest: Integers, largest: Integers) -> Flags:
    return np.ones(len(replicate), bool)


def _pop(stack: list[Branches], count: int) -> Branches:
    """Take up to `count` of the newest branches. Going depth first keeps the stack small."""
    parts = []
    while stack and count > 0:
        top = stack.pop()
        if len(top.bound) > count:
            stack.append(top.take(slice(None, -count)))
            top = top.take(slice(-count, None))
        parts.append(top)
        count -= len(top.bound)
    return Branches.join(parts)

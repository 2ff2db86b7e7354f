"""Branch and bound over the tree, for a group of replicates at once.

A model's loss bounds that of every model inside it, so a branch is dead once its largest model's
loss, at its smallest model's size, cannot reach the frontier.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxaft import batching
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.core import Status
from jaxaft.errors import BudgetError
from jaxaft.selection.models import PRUNING_MARGIN, join
from jaxaft.selection.search.fitter import Fitter
from jaxaft.selection.search.frontier import Frontier
from jaxaft.selection.search.lanes import Fits, Replicates
from jaxaft.selection.search.parent_check import ParentCheck
from jaxaft.selection.search.tree import Branches, Tree

# So many models take a fraction of a second from all their starts.
_MOST_FITTED_WHOLE = 2**10


class Outcome(NamedTuple):
    endings: Integers
    """By replicate and `Status`, how many candidates' fits ended so."""
    fits: int


class _Group(NamedTuple):
    table: Replicates
    frontier: Frontier
    events: Integers
    spent: Integers
    """By replicate, the models that have been fitted or bounded."""
    is_doubtful: Flags
    """By replicate, whether a model that matters is fitted again from `fit`'s own starts.

    The original data always are, so that a refit has its selection's loss.
    """
    is_rugged: Flags
    """By replicate, whether the search has met a boundary or a second maximum."""


@dataclass(frozen=True)
class Search:
    """What all the groups of one selection share, for one distribution."""

    tree: Tree
    fitter: Fitter
    family: Flags
    """What follows the terms in a model's flags."""
    prune: bool
    budget: int | None
    group_size: int
    progress: batching.Progress
    is_cold: bool = False
    """Whether every model is fitted from `fit`'s own starts."""

    def run(
        self, weights: Floats, noise: Floats | None, frontier: Frontier
    ) -> batching.Job[Outcome]:
        """Search the replicates whose weights are the rows of `weights`."""
        fitter, candidates = self.fitter, self.tree.candidates
        is_original = fitter.is_original(weights)
        group = _Group(
            table=fitter.place(weights, noise, self.group_size),
            frontier=frontier,
            events=fitter.events(weights),
            spent=np.zeros(len(weights), np.intp),
            is_doubtful=is_original | fitter.is_treacherous,
            is_rugged=np.zeros(len(weights), bool),
        )
        # Where maxima are treacherous, fitting every model as `fit` would is the only sure way.
        whole = replace(self, prune=False, is_cold=True)
        everyone = np.ones(len(weights), bool)
        if fitter.is_treacherous and not (self.prune and candidates.is_large):
            endings = yield from whole._walk(group, everyone)
        else:
            endings = yield from self._walk(group, everyone)
            again = (is_original | group.is_rugged) & fitter.is_treacherous
            if again.any() and candidates.count <= _MOST_FITTED_WHOLE:
                self.progress.advance(data_sets=-int(again.sum()))
                endings[again] = (yield from whole._walk(group, again))[again]
        return Outcome(endings, int(group.spent.sum()))

    def _walk(self, group: _Group, replicates: Flags) -> batching.Job[Integers]:
        """Through the tree, for some of the group's replicates. It gives `Outcome.endings`."""
        count, candidates = len(replicates), self.tree.candidates
        frontier, events = group.frontier, group.events
        roots = self.tree.roots(np.flatnonzero(events * replicates), self.fitter.cold_start)
        # From the same cold starts, a refit would gain nothing but a check on the bounds.
        starts_warm = self.fitter.starts_warm and not self.is_cold
        is_final = self.fitter.problem.is_concave or not (self.prune or starts_warm)
        parent_check = None if is_final else ParentCheck(roots, reopens=self.prune)
        if self.prune and candidates.is_large:
            yield from self._seed(group, roots)

        ceiling = frontier.ceiling if self.prune else _no_ceiling
        endings = np.zeros((count, len(Status)), np.intp)
        stack, unfinished = [roots], int(replicates.sum())
        while stack:
            branches = _pop(stack, self._round_size)
            sizes = candidates.size(branches.terms)
            highest = ceiling(branches.replicate, branches.smallest, sizes)
            alive = np.flatnonzero(branches.bound <= highest)
            # Lanes of like difficulty share a tile, since it runs as long as its slowest.
            alive = alive[np.argsort(branches.expected_work[alive])]
            branches, sizes = branches.take(alive), sizes[alive]
            if len(alive):
                is_candidate = self._is_candidate(branches)
                # A model past max_terms serves only as a bound, and a saturated one gives none.
                has_room = candidates.columns(branches.terms, sizes) < events[branches.replicate]
                wanted = is_candidate | (self.prune & has_room)
                settle = self._screen_then_fit if self.fitter.screens and self.prune else self._fit
                fits = yield from settle(group, branches, wanted)
                odd = is_candidate & (np.isnan(fits.bound) | (fits.status == Status.SHAPE_AT_LIMIT))
                np.add.at(endings, (branches.replicate[odd], fits.status[odd]), 1)
                if parent_check:
                    branches, fits, beaten = parent_check.review(branches, fits, stack)
                    stack += [beaten] if len(beaten.bound) else []
                    group.is_rugged[beaten.replicate] = True
                children = self.tree.children(branches, fits, ceiling)
                if len(children.bound):
                    stack.append(children)
            is_open = np.zeros(count, bool)
            for waiting in stack:
                is_open[waiting.replicate] = True
            self.progress.advance(data_sets=unfinished - int(is_open.sum()))
            unfinished = int(is_open.sum())
        return endings

    @cached_property
    def _round_size(self) -> int:
        return batching.sizes.round_size(self.fitter.layout, 8 * len(self.fitter.cold_start) ** 2)

    def _screen_then_fit(
        self, group: _Group, branches: Branches, wanted: Flags
    ) -> batching.Job[Fits]:
        """Most models are of use only as bounds, and one Newton step usually proves enough."""
        replicate, sizes = branches.replicate, self.tree.candidates.size(branches.terms)
        fits = yield from self.fitter.screen(group.table, replicate, branches.terms, branches.start)
        highest = group.frontier.ceiling(replicate, sizes, sizes)
        contends = self._is_candidate(branches) & (fits.bound <= highest)
        unsettled = wanted & (np.isnan(fits.bound) | contends)
        self._spend(group, replicate[wanted & ~unsettled])
        if unsettled.any():
            rest = branches._replace(start=fits.theta).take(np.flatnonzero(unsettled))
            fits.overwrite(unsettled, (yield from self._fit(group, rest, wanted[unsettled])))
        return fits

    def _is_candidate(self, branches: Branches) -> Flags:
        candidates = self.tree.candidates
        if candidates.max_terms == len(candidates.widths):
            return np.ones(len(branches.terms), bool)
        return branches.terms.sum(axis=1) <= candidates.max_terms

    def _seed(self, group: _Group, branches: Branches) -> batching.Job[None]:
        """Backward elimination, which puts a good model of most sizes on the frontier."""
        while len(branches.bound):
            fits = yield from self._fit(group, branches, np.ones(len(branches.bound), bool))
            branches = self.tree.drop_weakest(branches, fits)

    def _fit(self, group: _Group, branches: Branches, wanted: Flags) -> batching.Job[Fits]:
        """Fit the wanted branches' largest models, and offer the candidates to the frontier."""
        candidates, frontier, replicate = self.tree.candidates, group.frontier, branches.replicate
        sizes, is_candidate = candidates.size(branches.terms), self._is_candidate(branches)

        first_loss = np.full(len(replicate), np.nan)

        def is_doubted(fits: Fits) -> Flags:
            first_loss[:] = fits.loss
            contends = is_candidate & (fits.loss <= frontier.ceiling(replicate, sizes, sizes))
            return contends & (group.is_doubtful[replicate] | (fits.status != Status.CONVERGED))

        warm = np.isfinite(branches.expected_work) & (not self.is_cold)
        models = replicate, branches.terms, branches.start
        fits = yield from self.fitter.fit(group.table, *models, warm, wanted, is_doubted)
        has_rival = np.fmax(first_loss, fits.loss) > fits.bound + PRUNING_MARGIN
        is_odd = has_rival | (fits.status != Status.CONVERGED)
        group.is_rugged[replicate[wanted & is_odd]] = True
        flags = candidates.flags(branches.terms, self.family)
        loss = np.where(is_candidate, fits.loss, np.nan)
        frontier.add(frontier.space.models(replicate, flags, sizes, loss))
        self._spend(group, branches.replicate[wanted])
        return fits

    def _spend(self, group: _Group, replicates: Integers) -> None:
        group.spent[:] += np.bincount(replicates, minlength=len(group.spent))
        self.progress.advance(fits=len(replicates))
        if self.prune and self.budget is not None and group.spent.max() > self.budget:
            raise BudgetError(
                f"The search passed its budget of {self.budget:,} fits for one data set, and was "
                f"stopped with no result: too many of the {self.tree.candidates.count:,} models "
                "fit about equally well. Narrow them with keep= or max_terms=, or raise budget=."
            )


def _no_ceiling(replicate: Integers, smallest: Integers, largest: Integers) -> Floats:
    return np.full(len(replicate), np.inf)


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
    return join(parts)

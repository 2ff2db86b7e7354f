"""Catches a fit that stopped at a poor local maximum, which a likelihood that is not concave can.

No model can fit better than one that contains it. If a child does, its parent is fitted again
from the child's estimate, and the branches that the parent's loss had ruled out are reopened.
"""

import numpy as np

from jaxaft.arrays import Floats
from jaxaft.selection.models import PRUNING_MARGIN, join
from jaxaft.selection.search.lanes import Fits
from jaxaft.selection.search.tree import Branches


class ParentCheck:
    """The fitted ancestors of the branches that are waiting."""

    def __init__(self, roots: Branches, *, reopens: bool) -> None:
        self._ancestors = roots.take(slice(0))
        """Each one's `bound` is its loss."""
        self._reopens = reopens
        self._beaten_by: dict[tuple[int, bytes], float] = {}

    def review(
        self, branches: Branches, fits: Fits, waiting: list[Branches]
    ) -> tuple[Branches, Fits, Branches]:
        """The branches, ready to have children; their fits; and the parents to fit again."""
        parent_loss = np.append(self._ancestors.bound, -np.inf)[branches.parent]
        better = np.flatnonzero(fits.loss < parent_loss - PRUNING_MARGIN)
        is_news = [self._record(branches.parent[row], fits.loss[row]) for row in better]
        better = better[np.array(is_news, bool)]
        again = self._ancestors.take(branches.parent[better])
        again = again._replace(
            free=again.free & self._reopens,
            # A branch whose smallest model is larger than any has no children.
            smallest=again.smallest if self._reopens else np.full(len(better), np.iinfo(int).max),
            bound=np.full(len(better), -np.inf),
            start=fits.theta[better],
            expected_work=np.zeros(len(better)),
        )
        if self._beaten_by:
            # A parent that still cannot match its child gives no bound.
            keys = (_key(branches, row) for row in range(len(fits.loss)))
            known = [self._beaten_by.get(key, np.inf) for key in keys]
            still_beaten = fits.loss > np.array(known) + PRUNING_MARGIN
            fits = fits._replace(bound=np.where(still_beaten, -np.inf, fits.bound))

        # The search is depth first, so later ancestors than any in use are finished with.
        in_use = 1 + max(int(part.parent.max()) for part in (branches, *waiting))
        fitted = branches._replace(bound=np.nan_to_num(fits.bound, nan=-np.inf, neginf=-np.inf))
        self._ancestors = join([self._ancestors.take(slice(in_use)), fitted])
        own_bound: Floats = np.full(len(fits.loss), -np.inf)
        places = in_use + np.arange(len(own_bound))
        return branches._replace(parent=places, bound=own_bound), fits, again

    def _record(self, ancestor: int, loss: float) -> bool:
        """Whether this is the lowest loss yet under that ancestor, which makes the search end."""
        key = _key(self._ancestors, ancestor)
        is_lowest = loss < self._beaten_by.get(key, np.inf) - PRUNING_MARGIN
        if is_lowest:
            self._beaten_by[key] = loss
        return is_lowest


def _key(branches: Branches, row: int) -> tuple[int, bytes]:
    return int(branches.replicate[row]), branches.terms[row].tobytes()

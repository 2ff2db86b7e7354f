"""What a fit's quadratic approximation says of dropping terms. It orders and starts, never bounds.

An overflow here only spoils an order, or a start that is then not used.
"""

import numpy as np
from numpy.typing import NDArray

from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.selection.planning import Candidates
from jaxaft.selection.search.lanes import Fits


class Wald:
    """A term leaves together with its interactions. Drops of one width are solved together."""

    def __init__(self, candidates: Candidates) -> None:
        self._holds = candidates.holds
        self._has_dependants = np.flatnonzero(candidates.holds.sum(axis=1) > 1)
        leaving = candidates.holds[:, candidates.term_of_column]
        self._drops_by_width = [
            (terms, 1 + np.nonzero(leaving[terms])[1].reshape(-1, width))
            for width in np.unique(leaving.sum(axis=1))
            for terms in [np.flatnonzero(leaving.sum(axis=1) == width)]
        ]

    @np.errstate(all="ignore")
    def strengths(self, fits: Fits, rows: Integers, free: Flags) -> Floats:
        """Each drop's θ'V⁻¹θ, or −1 if its term is not free."""
        usable = ~np.isnan(fits.bound[rows])
        theta = fits.theta.take(rows, axis=0)
        variance = np.diagonal(fits.inverse, axis1=1, axis2=2)[rows]
        theta[~usable], variance[~usable] = 0, 1
        # Columns that are aliased or already out have variance 0.
        variance += variance <= 0
        strength = np.empty(free.shape)
        pull: NDArray
        for terms, columns in self._drops_by_width:
            leaving = theta[:, columns]
            if columns.shape[1] == 1:
                pull = leaving / variance[:, columns]
            else:
                cells = rows[:, None, None, None], columns[..., None], columns[:, None]
                block = fits.inverse[cells]
                block = np.where(usable[:, None, None, None], block, np.float64(0))
                diagonal = np.arange(columns.shape[1])
                block[..., diagonal, diagonal] = variance[:, columns] * np.float64(1 + 1e-6)
                pull = np.linalg.solve(block, leaving[..., None])[..., 0]
            strength[:, terms] = np.einsum("ntw,ntw->nt", pull, leaving)
        strength = np.where(free, np.fmin(np.fmax(strength, 0), 1e300), -1)
        # A margin must come before its interactions, so that fixing one of those fixes it too.
        for term in self._has_dependants:
            strongest = strength[:, self._holds[term]].max(axis=1)
            strength[:, term] = np.where(free[:, term], strongest, -1)
        return strength


@np.errstate(all="ignore")
def restrict(fits: Fits, rows: Integers, leaving: Flags) -> tuple[Floats, Floats]:
    """The optimum with some of the terms' columns at 0, and how hard a fit from it will be.

    The columns leave one at a time, as in a Cholesky factorisation of their block of the inverse.
    """
    size, before = fits.theta.shape[1], fits.theta.take(rows, axis=0)
    by_column, start, rise = fits.inverse.reshape(-1, size), before.copy(), np.zeros(len(rows))
    owner, columns = np.divmod(np.flatnonzero(leaving), leaving.shape[1])
    lanes, owner = np.arange(len(rows)), np.append(owner, -1)
    cursor = np.searchsorted(owner[:-1], lanes)
    factors: list[NDArray] = []
    while len(lanes):
        column = 1 + columns[cursor]
        cell = np.arange(len(lanes)) * size + column
        covariance = by_column.take(rows[lanes] * size + column, axis=0)
        for factor in factors:
            covariance -= factor * factor.take(cell)[:, None]
        variance = covariance.take(cell)
        unit = np.where(variance > 0, variance**-0.5, 0)
        covariance *= unit[:, None]
        z = start.take(lanes * size + column) * unit
        start[lanes if factors else slice(None)] -= covariance * z[:, None]
        rise[lanes] += z**2
        more = np.flatnonzero(owner[cursor + 1] == lanes)
        lanes, cursor = lanes[more], cursor[more] + 1
        factors = [factor.take(more, axis=0) for factor in (*factors, covariance)]
    before -= start
    expected_work = rise * np.einsum("nk,nk->n", before, before)
    return start, np.where(np.isnan(fits.bound[rows]), np.inf, expected_work)

"""Finds the coefficients that run off to infinity, from the data alone.

The likelihood rises for ever along a direction d exactly if x'd is 0 on every exact time and
interval, at least 0 on every right-censored row, at most 0 on every left-censored one, and not 0
on some. Those rows' probabilities go to 1, so the supremum is the maximum over the other rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxaft.arrays import Flags, Floats
from jaxaft.design import Times
from jaxaft.estimators.triangle import blocks, largest, triangle

_ZERO = 1e-9


class Divergence(NamedTuple):
    rows: Flags
    """The censored rows whose fitted times go to infinity or to 0."""
    limits: dict[int, float]
    """By column: ±inf, or NaN where the coefficient can go either way."""


def find_divergence(x: Floats, times: Times, aliased: Flags) -> Divergence | None:
    """Among the columns that are not aliased."""
    two_sided, columns = times.bounds_location_above & (times.lower > 0), np.flatnonzero(~aliased)
    if two_sided.all() or len(columns) == 0:
        return None
    unit = largest(x, two_sided)
    unit = np.where(unit > 0, unit, largest(x))[columns]

    def scaled(rows: Flags) -> Iterator[Floats]:
        return (block[:, columns] / unit for block in blocks(x, rows))

    directions = _null_space(triangle(scaled(two_sided)))
    if directions.shape[1] == 0:
        return None
    parts = (
        _rounded(block @ directions, np.abs(block).max(axis=1, keepdims=True))
        for block in scaled(~two_sided)
    )
    moves = np.where(times.lower > 0, 1, -1)[~two_sided, None] * np.vstack(list(parts))
    moves /= np.abs(moves).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
    _, first, pattern = np.unique(moves.round(12), axis=0, return_index=True, return_inverse=True)
    moves = moves[first]
    rows = ~two_sided
    rows[rows] = _movable(moves)[pattern.ravel()]
    if not rows.any():
        return None

    def is_forced(coefficient: Floats) -> bool:
        """By Farkas' lemma, whether it is positive in every direction that moves all those rows."""
        return _nearest_in_cone(moves, coefficient / np.abs(coefficient).max())[1] < 1e-7

    unsettled = _rounded(_null_space(triangle(scaled(~rows))), 1)
    undetermined = unsettled.any(axis=1) & directions.any(axis=1)
    limits = {
        int(column): np.inf if is_forced(along) else -np.inf if is_forced(-along) else np.nan
        for column, along in zip(columns[undetermined], directions[undetermined], strict=True)
    }
    return Divergence(rows, limits)


def undetermined_columns(x: Floats) -> np.ndarray:
    """Those whose coefficients can change without changing any row's fit."""
    null = _null_space(triangle(blocks(x / np.maximum(largest(x), 1e-300))))
    return np.abs(null).max(axis=1, initial=0) > _ZERO


def undetermined_directions(matrix: Floats, rows: NDArray, is_held: Flags) -> Floats:
    """Each held column less its regression on the others, in units of that column's spread."""
    block = np.eye(len(is_held))[:, is_held]
    if not is_held.any():
        return block
    size = np.maximum(largest(matrix), 1e-300)
    scaled = triangle(part / size for part in blocks(matrix, rows))
    block[~is_held] = -np.linalg.lstsq(scaled[:, ~is_held], scaled[:, is_held])[0]
    return block / np.where(size > 1e-300, size, 1)[:, None]


def _movable(moves: Floats) -> Flags:
    """The rows that some direction raises while it lowers none.

    What the rows' cone cannot cancel of their sum is such a direction. The rows that it leaves
    still lie in fewer dimensions, and directions add, so a few rounds find them all.
    """
    # No direction may move the rows only slightly, or rounding would hide it.
    moves = moves @ np.linalg.pinv(np.asarray(np.linalg.qr(moves, mode="r")), rtol=_ZERO)
    moves /= np.linalg.norm(moves, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    moved = np.zeros(len(moves), bool)
    while len(still := moves[~moved]):
        shares = 1 + _nearest_in_cone(still, -still.sum(axis=0))[0]
        direction = shares @ still
        noise = max(1e-7 * np.linalg.norm(direction), 1e3 * np.finfo(float).eps * shares.sum())
        if not (raised := still @ direction > noise).any():
            break
        moved[~moved] = raised
    return moved


def _nearest_in_cone(rows: NDArray, point: NDArray) -> tuple[NDArray, float]:
    """The multiples of the rows, none negative, whose sum is nearest; and its distance."""
    # SciPy's optimisers take a third of a second to import, and few fits get this far.
    from scipy.optimize import nnls

    return nnls(rows.T, point, maxiter=100 * sum(rows.shape))


def _null_space(factor: Floats) -> Floats:
    """Of a `triangle`."""
    if len(factor) == 0:
        return np.eye(factor.shape[1])
    _, singular, basis = np.linalg.svd(factor)
    kept = singular[singular > 1e-3 * _ZERO * singular.max(initial=0)]
    # Columns that are nearly dependent leak into it, by the rounding times their condition number.
    leak = 30 * np.finfo(float).eps * (kept[0] / kept[-1] if len(kept) else 1)
    null = basis[len(kept) :].T
    return null * (np.abs(null).max(axis=1, keepdims=True, initial=0) > leak)


def _rounded(values: Floats, scale: NDArray | float) -> Floats:
    return np.where(np.abs(values) > _ZERO * scale, values, 0)

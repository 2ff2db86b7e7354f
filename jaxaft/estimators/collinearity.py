"""Finds columns that earlier ones determine, exactly or nearly, from the design alone."""

from collections.abc import Collection, Iterator
from functools import reduce

import numpy as np

from jaxaft import messages
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.core.solver.whitening import rounding_shares
from jaxaft.estimators.triangle import blocks, triangle

# A sample can show that the columns differ, which is the usual case and saves a pass.
_SAMPLED_ROWS = 2**12
# Below this singular value, the information has lost half of its digits.
_ILL_CONDITIONED = 3e-4
# Below this share, a coefficient rests on its column's last digits, which deserves a warning.
_NEARLY_ALIASED = 1e-6
# Of a column of length 1. A smaller gap between rows is rounding.
_LEAST_GAP = 1e-12


def is_collinear(x: Floats) -> bool:
    """Whether some columns are nearly dependent, and by more than their rounding."""
    sample = x[:: -(-len(x) // _SAMPLED_ROWS)]
    is_used = np.asarray(sample.any(axis=0))
    is_used[~is_used] = [x[:, column].any() for column in np.flatnonzero(~is_used)]
    whole_gram = reduce(np.add, (block.T @ block for block in _centred_blocks(sample)))
    gram = whole_gram[np.ix_(is_used, is_used)]
    unit = np.maximum(np.diag(gram), 1e-300) ** -0.5
    if np.linalg.eigvalsh(gram * unit * unit[:, None]).min(initial=1) > _ILL_CONDITIONED**2:
        return False
    factor = _unit_triangle(x)[:, is_used]
    singular = np.linalg.svd(factor, compute_uv=False)
    is_near = ((singular > _rounding(x)[0].max()) & (singular < _ILL_CONDITIONED)).any()
    if len(x) < factor.shape[1]:
        # With too few rows, the other columns hide a pair that is nearly equal.
        is_near |= np.abs(np.tril(factor.T @ factor, -1)).max() > 1 - _ILL_CONDITIONED**2
    return bool(is_near)


def telling_rows(x: Floats, sample: Integers) -> Integers:
    """The rows of `x` that best tell apart the columns which nearly agree on the sampled rows."""
    found = np.zeros(0, np.intp)
    # Several directions may point to one row, so each round finds at least one that is needed.
    while True:
        known = np.append(sample, found)
        rows = x[known]
        centre = rows.mean(axis=0) * _has_intercept(x) * (np.arange(x.shape[1]) > 0)
        size = np.linalg.norm(rows - centre, axis=0).clip(1e-300)
        _, singular, basis = np.linalg.svd(np.linalg.qr((rows - centre) / size, mode="r"))
        slight = (basis[singular < _ILL_CONDITIONED] / size).T
        gaps = (np.abs(x @ direction - centre @ direction) for direction in slight.T)
        new = [gap.argmax() for gap in gaps if gap.max() > 2 * gap[known].max() + _LEAST_GAP]
        if not new:
            return found
        found = np.union1d(found, new)


def find_aliased(x: Floats) -> Flags:
    return _shares_left(x) == 0


def describe_collinear(x: Floats, names: Collection[str]) -> tuple[np.ndarray, str | None]:
    """Which columns are aliased, and a warning of any that nearly are."""
    shares = _shares_left(x)
    near = (shares > 0) & (shares < _NEARLY_ALIASED)
    text = (
        f"Nearly aliased: {messages.listing(np.array(names)[near], most=20)}. Earlier columns give "
        "all but a millionth of such a column, so the coefficients rest on its last digits, and "
        "predictions may have no intervals. Leave it out, or write powers with poly()."
    )
    return shares == 0, text if near.any() else None


def _has_intercept(x: Floats) -> bool:
    return bool(x.shape[1] and x[0, 0] and (x[:, 0] == x[0, 0]).all())


def _centred_blocks(x: Floats) -> Iterator[Floats]:
    """Centred if there is an intercept. Taking off a row first leaves a constant exactly 0."""
    is_centred = _has_intercept(x) & (np.arange(x.shape[1]) > 0)
    first = x[0] * is_centred
    mean = is_centred * sum((block - first).sum(axis=0) for block in blocks(x)) / len(x)
    return (block - first - mean for block in blocks(x))


def _unit_triangle(x: Floats) -> Floats:
    """With columns of length 1."""
    factor = triangle(_centred_blocks(x))
    return factor / np.maximum(np.sqrt(np.einsum("np,np->p", factor, factor)), 1e-300)


def _shares_left(x: Floats) -> Floats:
    """Of each column, by the earlier ones that are not aliased; 0 if that is only rounding."""
    factor, (rounding, single_rounding) = _unit_triangle(x), _rounding(x)
    shares, alias_tolerance = np.zeros(factor.shape[1]), np.maximum(rounding.max(), single_rounding)
    shares[: min(factor.shape)] = np.abs(np.diag(factor))
    # The diagonal holds up to the first aliased column.
    first = int(np.append(shares <= alias_tolerance, True).argmax())
    left = factor[first:, first:]
    for index in range(first, len(shares)):
        shares[index], left, column = np.linalg.norm(left[:, 0]), left[:, 1:], left[:, 0]
        if shares[index] > alias_tolerance[index]:
            left = left - np.outer(column, column @ left) / shares[index] ** 2
    return np.where(shares > alias_tolerance, shares, 0)


def _rounding(x: Floats) -> tuple[Floats, Floats]:
    least, most = x.min(axis=0), x.max(axis=0)
    distance = np.maximum(most, -least) / np.where(most > least, most - least, np.inf)
    by_block = np.array([rounding_shares(block, distance) for block in blocks(x)])
    return by_block[0, 0], by_block[:, 1].min(axis=0)

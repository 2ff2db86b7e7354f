"""Finds columns that earlier ones determine, exactly or nearly, from the design alone."""

from collections.abc import Collection

import numpy as np

from jaxaft.design import messages
from jaxaft.regression.model import Floats

_SAMPLED_ROWS = 2**12
_ILL_CONDITIONED = 3e-4
_NEARLY_ALIASED = 1e-6
_LEAST_RESOLUTION, _SINGLE_RESOLUTION = 1e-12, 3e-7


def find_resolution(x: Floats) -> float | None:
    """If some columns are nearly dependent, the share of a column that is just its rounding."""
    x = x[:: -(-len(x) // _SAMPLED_ROWS)]
    unit = _unit_columns(x := x[:, x.any(axis=0)])
    gram = unit.T @ unit
    if np.linalg.eigvalsh(gram).min(initial=1) > _ILL_CONDITIONED**2:
        return None
    singular = np.linalg.svd(unit, compute_uv=False)
    is_near = ((singular > _rounding(x)) & (singular < _ILL_CONDITIONED)).any()
    # With too few rows, the other columns hide a pair that is nearly equal.
    is_near |= len(x) < len(gram) and np.abs(np.tril(gram, -1)).max() > 1 - _ILL_CONDITIONED**2
    return _resolution(x, unit) if is_near else None


def describe_collinear(x: Floats, names: Collection[str]) -> tuple[np.ndarray, str | None]:
    """Which columns are aliased, and a warning of any that nearly are."""
    unit = _unit_columns(x)
    shares = _shares_left(unit, resolution := _resolution(x, unit))
    near = (shares > resolution) & (shares < _NEARLY_ALIASED)
    text = (
        f"Nearly aliased: {messages.listing(np.array(names)[near], most=20)}. Earlier columns give "
        "all but a millionth of such a column, so the coefficients rest on its last digits, and "
        "predictions may have no intervals. Leave it out, or write powers with poly()."
    )
    return shares <= resolution, text if near.any() else None


def _unit_columns(x: Floats) -> Floats:
    """Centred if there is an intercept."""
    if x.shape[1] and x[0, 0] and (x[:, 0] == x[0, 0]).all():
        x = x - np.where(np.arange(x.shape[1]) > 0, x[0], 0)
        x[:, 1:] -= x[:, 1:].mean(axis=0)
    return x / np.maximum(np.sqrt(np.einsum("np,np->p", x, x)), 1e-300)


def _shares_left(unit: Floats, resolution: float) -> Floats:
    """Of each column, by the earlier ones that are not aliased."""
    left, shares = np.asarray(np.linalg.qr(unit, mode="r")), np.zeros(unit.shape[1])
    for index in range(len(shares)):
        shares[index] = np.linalg.norm(column := left[:, index])
        if shares[index] > resolution:
            left = left - np.outer(column, column @ left) / shares[index] ** 2
    return shares


def _rounding(x: Floats) -> float:
    """A column far from 0 has fewer digits left for its spread."""
    spread = np.ptp(x, axis=0)
    distance = (np.abs(x).max(axis=0)[spread > 0] / spread[spread > 0]).max(initial=1)
    return float(np.clip(32 * np.finfo(float).eps * distance, _LEAST_RESOLUTION, 1e-8))


@np.errstate(over="ignore")
def _resolution(x: Floats, unit: Floats) -> float:
    """A sum of columns that was stored in single precision is aliased, and not a new column."""
    shares = _shares_left(unit, rounding := _rounding(x))
    doubtful = x[:, (shares > rounding) & (shares < _SINGLE_RESOLUTION)]
    is_single = doubtful.size and (doubtful.astype(np.float32) == doubtful).all()
    return _SINGLE_RESOLUTION if is_single else rounding

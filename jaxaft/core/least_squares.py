"""`least_squares`: checks the data, and forms their Gram matrix without copying them."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxaft.core import programs
from jaxaft.core.distributions import WEIBULL
from jaxaft.core.fitting import finite_data
from jaxaft.core.likelihood import Data, Response
from jaxaft.core.numerics import cond, congruent, dot
from jaxaft.core.shapes import check_shape
from jaxaft.core.solver import Problem, prepare, restrict
from jaxaft.core.solver.coordinates import Scaling
from jaxaft.core.solver.normal_equations import LeastSquares, regress, regress_problem
from jaxaft.core.solver.whitening import is_inflated, whitening_if_needed
from jaxaft.core.status import Status

# Up to these sizes, one loop that keeps every sum beats a matrix product several times over.
_FUSED_ROWS, _FUSED_COLUMNS = 2**12, 13


def least_squares(
    x: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None, mask: ArrayLike | None = None
) -> LeastSquares:
    """Minimise Σ w·(y − x'β)², in the floating type of the data. It is differentiable.

    With y = log t on uncensored times, the slopes are the population's under size bias of any
    order and for current durations. The intercept is the sample's.

    Parameters
    ----------
    x : (n, p) array
        The design, with its own intercept column. It need not be centred or scaled.
    y : (n,) array
    weights : (n,) array, optional
        Integer weights equal repeated rows. A row of weight 0 is ignored, whatever it holds.
    mask : (p,) boolean array, optional
        The columns in the model.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> fit = core.least_squares(jnp.array([[1, 0], [1, 0], [1, 2]]), jnp.array([1, 3, 8]))
    >>> fit.coef.round(4).tolist(), round(float(fit.rss), 4)
    ([2.0, 3.0], 2.0)
    """
    return whitening_if_needed(partial(_checked, x, y, weights, mask), x, y, weights, mask)


@programs.jit("may_be_collinear")
def _checked(
    x: Any, y: Any, weights: Any, mask: Any, may_be_collinear: bool
) -> tuple[LeastSquares, Array]:
    data = Data.checked(x, weights=weights)
    check_shape("y", y, data.x.shape[:1])
    check_shape("mask", mask, data.x.shape[1:])
    dtype = jnp.result_type(data.x, jnp.asarray(y), jnp.float32)
    mask = jnp.ones(data.x.shape[1], bool) if mask is None else jnp.asarray(mask, bool)
    weights = None if weights is None else data.weights.astype(dtype)
    x, y = data.x.astype(dtype), jnp.asarray(y, dtype)
    return solve_least_squares(x, y, weights, mask, may_be_collinear)


def solve_least_squares(
    x: Array, y: Array, weights: Array | None, mask: Array, may_be_collinear: bool
) -> tuple[LeastSquares, Array]:
    """The fit, and whether its columns needed whitening."""
    heaviest = 0 if weights is None else weights.argmax()
    # Any origin gives the same fit, so it needs no derivative.
    origin = lax.stop_gradient(jnp.append(-x[heaviest], y[heaviest]))
    rows = _Rows(x, y, jnp.ones_like(y) if weights is None else weights, origin)
    sums, free = rows.products(), jnp.append(mask, False)

    # With an intercept, the other columns are centred at the origin. Each column of the solver is
    # one of the rows' less `centre` times the intercept's, plus `restored` times their ones.
    constant = (jnp.diagonal(sums)[:-1] == 0) & (origin != 0) & free
    intercept = constant & (jnp.arange(len(origin)) == constant.argmax())
    centre = jnp.where(constant.any() & ~intercept, origin, 0)
    scaling = Scaling(centre, jnp.ones_like(centre), intercept / jnp.where(intercept, origin, 1))
    ones, restored = scaling.intercept_coef, origin - centre
    moved = _centred(sums, ones, centre)
    edge = moved[-1, :-1] + restored * moved[-1, -1] / 2
    gram = moved[:-1, :-1] + jnp.outer(restored, edge) + jnp.outer(edge, restored)

    def products(combination: Array) -> tuple[Array, Array]:
        left = rows.products((scaling.undo(combination), (restored * combination).sum()))[0]
        score, of_ones, squares = left[:-2], left[-2], left[-1]
        return score - centre * (score * ones).sum() + restored * of_ones, squares

    found, count = regress(gram, free, products), sums[-1, -1]
    result = found.in_units(scaling, None, count)
    is_needed = is_inflated(jnp.diag(gram), jnp.diag(found.inverse_gram), found.aliased)
    if may_be_collinear:
        whitened = partial(_whitened_in_turn, *rows[:3], mask)
        result = cond(is_needed, whitened, lambda: result, rows, mask)
    is_valid = (jnp.isfinite(sums).all() & (rows.weights >= 0).all()) | (rows.weights == 0).all()
    coef, rss, df, inverse = (jnp.where(is_valid, values, jnp.nan) for values in result[:-2])
    status = jnp.where(is_valid, result.status, jnp.int32(Status.INVALID_DATA))
    return LeastSquares(coef, rss, df, inverse, result.aliased, status), is_needed


@jax.custom_jvp
def _centred(sums: Array, ones: Array, centre: Array) -> Array:
    """The intercept's column is 0 in `_Rows`, so taking it off others changes only derivatives."""
    return sums


@_centred.defjvp
def _centred_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    sums, ones, centre = primals
    centred = partial(congruent, a=jnp.append(ones, 0), b=jnp.append(-centre, 0))
    return jax.jvp(centred, (sums,), tangents[:1])


def _whitened(x: Array, y: Array, weights: Array, mask: Array) -> LeastSquares:
    data, _ = finite_data(Data.of(x, Response(y, jnp.ones_like(y, bool)), weights=weights), y.dtype)
    steady = lax.stop_gradient(data)
    problem = prepare(steady, WEIBULL, is_collinear=True, has_pairs=False)
    at = restrict(problem, steady.weights, mask).coordinates
    found = regress_problem(Problem.moving_with(data, at), weights)
    return found.in_units(at.location, at.basis, weights.sum())


# Whitening holds several copies of a design, and XLA would set that memory aside for every lane.
_whitened_in_turn = jax.custom_jvp(jax.custom_batching.sequential_vmap(_whitened))
_whitened_in_turn.defjvp(partial(jax.jvp, _whitened))


class _Rows(NamedTuple):
    """The columns [−x, y] less their origin, and then a column of ones."""

    x: Array
    y: Array
    weights: Array
    origin: Array

    def products(self, combination: tuple[Array, Array] | None = None) -> Array:
        """Their Gram matrix; or one row, of a combination's products with them and with itself.

        A combination is the coefficients of [−x, y], and that of the ones.
        """
        x, y, weights, origin = self
        counts, ones = weights != 0, jnp.ones_like(y)
        size = len(origin) + 1 + (combination is not None)
        y = jnp.where(counts, y - origin[-1], 0)
        rows = range(size) if combination is None else [size - 1]
        if len(x) > _FUSED_ROWS or x.shape[1] > _FUSED_COLUMNS:
            columns = jnp.column_stack([jnp.where(counts[:, None], -x - origin[:-1], 0), y, ones])
            if combination is None:
                return dot(columns.T * weights, columns)
            residuals = dot(columns, jnp.append(*combination))
            return jnp.append(dot(weights * residuals, columns), dot(weights, residuals**2))[None]
        parts = [*(jnp.where(counts, -x[:, i] - origin[i], 0) for i in range(x.shape[1])), y, ones]
        if combination is not None:
            coef, constant = combination
            parts.append(sum((part * coef[i] for i, part in enumerate(parts[:-1])), constant))
        pairs = [(i, j) for i in rows for j in range(i + 1)]
        sums = jnp.stack(_sums([weights * parts[i] * parts[j] for i, j in pairs]))
        places = [[pairs.index((max(i, j), min(i, j))) for j in range(size)] for i in rows]
        return sums[jnp.array(places)]


@jax.custom_jvp
def _sums(vectors: list[Array]) -> list[Array]:
    zeros = [jnp.zeros((), vectors[0].dtype)] * len(vectors)
    return lax.reduce(vectors, zeros, lambda a, b: list(map(lax.add, a, b)), (0,))


@_sums.defjvp
def _sums_jvp(primals: tuple, tangents: tuple) -> tuple[list[Array], list[Array]]:
    return _sums(*primals), [tangent.sum() for tangent in tangents[0]]

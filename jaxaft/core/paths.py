"""Ridge, lasso and elastic-net fits along a path of strengths."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxaft.core import programs
from jaxaft.core.distributions import WEIBULL, Distribution, takes_distribution
from jaxaft.core.fitting import Request
from jaxaft.core.likelihood import Response
from jaxaft.core.numerics import varying
from jaxaft.core.shapes import check_shape
from jaxaft.core.solver import MAX_ITERATIONS, Estimate, Expansion, expand
from jaxaft.core.solver.shrinkage import Penalty, Shrinkage, lasso


@takes_distribution
@programs.jit()
def elastic_net_path(
    x: ArrayLike,
    y: Response,
    strengths: ArrayLike,
    *,
    l1_ratio: ArrayLike = 1.0,
    factors: ArrayLike = 1.0,
    dist: Distribution = WEIBULL,
    **options: Any,
) -> Estimate:
    """Maximise loglik/n − strength·Σ factor·(l1_ratio·|u| + (1 − l1_ratio)·u²/2) at each strength.

    Here u is a column's β times its standard deviation, over σ, and n is the sum of the weights.
    Coefficients that the lasso drops are exactly 0. The result is differentiable, as `fit`'s is.

    Parameters
    ----------
    x, y, dist, **options
        As in `fit`, without `mask`.
    strengths : (k,) array
        Each fit starts from the one before, so let them fall.
    l1_ratio : float
        1 for the lasso and 0 for ridge.
    factors : float or (p,) array
        0 leaves a column unpenalised, as the intercept always is.

    Returns
    -------
    Estimate
        With the strengths on a first axis. `loglik` leaves the penalty out, and `vcov` inverts the
        penalised information of the columns that are kept.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxaft import core
    >>> x = jnp.array([[1, -1], [1, -1], [1, 1], [1, 1]])
    >>> y = core.right_censored(jnp.exp(jnp.array([-3.0, -1, 1, 3])), True)
    >>> path = core.elastic_net_path(x, y, jnp.array([3, 0.5]), dist=core.LogNormal(), scale=1)
    >>> [round(slope, 3) for slope in path.params.coef[:, 1].tolist()]  # least squares gives 2
    [0.0, 1.5]
    """
    request = Request.of(x, y, dist, **options)
    problem, at, columns = request.problem, request.problem.coordinates, request.data.x.shape[1]
    dtype = at.start.dtype
    strengths, l1_ratio, factors = (jnp.asarray(a, dtype) for a in (strengths, l1_ratio, factors))
    check_shape("strengths", strengths, (strengths.size,))
    check_shape("factors", factors, (columns,), ())
    strengths = strengths[:, None] * jnp.broadcast_to(factors, columns)
    penalties = Shrinkage(strengths * (1 - l1_ratio), strengths * l1_ratio)
    data, steady = lax.stop_gradient((request.data, penalties))

    def descend(theta: Array, shrinkage: Shrinkage) -> tuple[Array, tuple[Array, Array, Array]]:
        curvature, thresholds = shrinkage.penalty(data, at)

        def smooth(theta: Array) -> Expansion:
            ridge = Penalty(curvature, 0 * theta)
            return ridge.subtract(expand(problem, data.weights, theta), at, theta)

        found, settled = lasso(smooth, thresholds, at.free, theta, data.weights.sum())
        kept = ((found != 0) | (thresholds == 0))[at.coef]
        return jnp.where(settled, found, theta), (found, kept, settled | (thresholds == 0).all())

    _, supports = lax.scan(descend, varying(at.start, problem, data, steady), steady)

    def polish(step: tuple[Shrinkage, tuple[Array, Array, Array]]) -> Estimate:
        """With the columns and signs known, the penalty is smooth."""
        penalty, (theta, kept, settled) = step
        signed = penalty._replace(slope=penalty.slope * jnp.sign(theta[at.coef]))
        is_valid = (penalty.ridge >= 0).all() & (penalty.slope >= 0).all()
        return request.requiring(is_valid).solve(kept, settled * MAX_ITERATIONS, signed, theta)

    return lax.map(polish, (penalties, supports))

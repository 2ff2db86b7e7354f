"""`fit`: checks the data, solves, and ties the result back to the data for its derivatives."""

from functools import partial
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxaft.core import programs
from jaxaft.core.distributions import WEIBULL, Distribution, takes_distribution
from jaxaft.core.likelihood import Data, Params, Response, Sampling
from jaxaft.core.numerics import in_any_lane
from jaxaft.core.shapes import check_shape
from jaxaft.core.solver import MAX_ITERATIONS, Estimate, Expansion, Problem, expand, prepare, solve
from jaxaft.core.solver.coordinates import Coordinates, linear_columns
from jaxaft.core.solver.implicit import Maximum, attach
from jaxaft.core.solver.problem import with_dtype
from jaxaft.core.solver.shrinkage import Shrinkage
from jaxaft.core.solver.whitening import whitening_if_needed
from jaxaft.core.status import Status


@takes_distribution
def fit(
    x: ArrayLike,
    y: Response,
    *,
    dist: Distribution = WEIBULL,
    weights: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    x_scale: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    sampling: Sampling | None = None,
    reference: ArrayLike | None = None,
    ridge: ArrayLike | None = None,
    start: Params | None = None,
    max_iterations: ArrayLike = MAX_ITERATIONS,
) -> Estimate:
    """Maximise `loglik` by damped Newton steps, in the floating type of the data.

    The result is differentiable in the data, the weights, `scale` and `ridge`. The derivatives
    are 0 for a failed fit, whose values are NaN, and in a row of weight 0.

    Parameters
    ----------
    x : (n, p) array
        The design, with its own intercept column. It need not be centred or scaled, and its
        columns may be nearly dependent.
    y : Response
    dist : Distribution
    weights : (n,) array, optional
        Integer weights equal repeated rows.
    mask : (p,) boolean array, optional
        The columns in the model. The others get a coefficient of 0.
    offset : (n,) array, optional
    x_scale : (n, s) array, optional
        A design for log σ, with its own intercept column or with a column per stratum.
    scale : float, optional
        Fixes σ.
    sampling, reference
        As in `loglik`.
    ridge : float or (p,) array, optional
        Subtracts n·Σ ridge·u²/2, for u a column's β times its standard deviation, over σ. The
        result's `loglik` leaves that out.
    start : Params, optional
        The one place to climb from. A NaN in it takes the usual start.
    max_iterations : int

    Examples
    --------
    >>> import jax, jax.numpy as jnp
    >>> from jaxaft import core
    >>> y = core.right_censored([2.0, 3.0, 7.0], [True, False, True])
    >>> counts = jnp.array([[1, 1, 1], [3, 0, 2]])
    >>> fit = lambda w: core.fit(jnp.ones((3, 1)), y, dist=core.Exponential(), weights=w)
    >>> means = jnp.exp(jax.vmap(fit)(counts).params.coef[:, 0])  # exposure per event
    >>> [round(mean, 3) for mean in means.tolist()]
    [6.0, 4.0]
    """
    given = x, y, dist, weights, offset, x_scale, scale, sampling, reference
    inputs = given, mask, ridge, start, max_iterations
    return whitening_if_needed(partial(_fit, *inputs), inputs)


@programs.jit("may_be_collinear")
def _fit(
    given: tuple, mask: Any, ridge: Any, start: Any, max_iterations: Any, may_be_collinear: bool
) -> tuple[Estimate, Array]:
    request = Request.of(*given)
    columns, shrinkage, theta = request.data.x.shape[1:], None, None
    check_shape("mask", mask, columns)
    check_shape("ridge", ridge, columns, ())
    if ridge is not None:
        strengths = jnp.broadcast_to(ridge, columns).astype(request.data.weights.dtype)
        shrinkage = Shrinkage(strengths, jnp.zeros_like(strengths))
        request = request.requiring((strengths >= 0).all())
    if start is not None:
        start.by_name(request.data, request.problem.dist)
        theta = request.problem.coordinates.starting_at(lax.stop_gradient(start)).start
    mask, problem = None if mask is None else jnp.asarray(mask, bool), request.problem
    if not may_be_collinear:
        request = request._replace(problem=problem._replace(whitening=None))
    return request.solve(mask, max_iterations, shrinkage, theta), problem.needs_whitening(mask)


class Request(NamedTuple):
    """A caller's arguments, checked."""

    data: Data
    """Finite, and in one floating type."""
    dist: Distribution
    scale: Array | None
    problem: Problem
    """Of those three, with their derivatives stopped."""
    is_valid: Array

    @classmethod
    def of(
        cls,
        x: ArrayLike,
        y: Response,
        dist: Distribution,
        weights: Any = None,
        offset: Any = None,
        x_scale: Any = None,
        scale: Any = None,
        sampling: Sampling | None = None,
        reference: Any = None,
    ) -> Self:
        if sum(given is not None for given in (x_scale, scale, dist.fixed_scale)) > 1:
            raise ValueError("Only one of x_scale=, scale= and the distribution can set the scale.")
        check_shape("scale", scale, ())
        data = Data.checked(x, y.sampled(sampling, reference), offset, x_scale, weights)
        dtype = jnp.result_type(data.x, y.log_time, jnp.float32)
        data, is_valid = finite_data(data, dtype)
        fixed = None
        if scale is not None:
            scale = jnp.asarray(scale, dtype)
            is_valid &= (scale > 0) & jnp.isfinite(scale)
            fixed = jnp.full(1 + len(dist.parameters), jnp.nan, dtype).at[0].set(jnp.log(scale))
        return cls(data, dist, scale, prepare(*lax.stop_gradient((data, dist, fixed))), is_valid)

    def requiring(self, is_valid: Array) -> Self:
        return self._replace(is_valid=self.is_valid & is_valid)

    def solve(
        self, mask: Array | None, steps: ArrayLike, shrinkage: Shrinkage | None, start: Any
    ) -> Estimate:
        problem, (data, steady) = self.problem, lax.stop_gradient((self.data, shrinkage))
        penalty = steady and steady.penalty(data, problem.coordinates)
        budget = jnp.where(self.is_valid, steps, 0)
        solution = solve(
            problem, data.weights, mask=mask, start=start, penalty=penalty, max_iterations=budget
        )
        climb, at = solution.climb, solution.coordinates
        found = Maximum(climb.theta, climb.loglik, climb.last.inverse)
        inputs = _Inputs(self.data, self.dist, self.scale, shrinkage, at)
        inputs, found = attach(_expand, inputs, found, climb.status == Status.CONVERGED)
        theta, loglik = inputs.with_scale(found.theta), found.value
        if inputs.shrinkage:
            loglik += inputs.shrinkage.penalty(inputs.data, at).charge(at, theta)
        last = climb.last._replace(inverse=found.inverse)
        climb = climb._replace(theta=theta, loglik=loglik, last=last)
        status = jnp.where(self.is_valid, solution.status, jnp.int32(Status.INVALID_DATA))
        solution = solution._replace(climb=climb, status=status)

        result, limits = solution.estimate()
        is_lost = jnp.pad(limits != 0, (0, len(result.vcov) - len(limits)))
        coef = jnp.where(limits != 0, limits, result.params.coef)
        vcov = jnp.where(is_lost | is_lost[:, None], jnp.nan, result.vcov)
        return result._replace(params=result.params._replace(coef=coef), vcov=vcov)


def finite_data(data: Data, dtype: jnp.dtype) -> tuple[Data, Array]:
    """With a copy of a good row in place of each that does not count; and whether all is valid.

    That keeps NaN out of the matrix products, and a constant column constant.
    """
    weights = jnp.ones(len(data.x), dtype) if data.weights is None else data.weights.astype(dtype)
    designs = {name: design.astype(dtype) for name, design in data.designs.items()}
    rows = with_dtype(data._replace(designs=designs, weights=None), dtype)
    finite = jnp.isfinite(linear_columns(rows)).all(axis=1)
    if rows.x_scale is not None:
        finite &= jnp.isfinite(rows.x_scale).all(axis=1)
    is_valid = ((weights == 0) | (finite & (weights > 0) & jnp.isfinite(weights))).all()
    good = finite if data.weights is None else finite & in_any_lane(weights != 0)
    rows = rows.take(jnp.where(good, jnp.arange(len(good)), good.argmax()))
    return rows._replace(weights=weights), is_valid


class _Inputs(NamedTuple):
    """What the maximum moves with, in coordinates that stay put."""

    data: Data
    dist: Distribution
    scale: Array | None
    shrinkage: Shrinkage | None
    coordinates: Coordinates

    def with_scale(self, theta: Array) -> Array:
        if self.scale is None:
            return theta
        at = self.coordinates
        return theta.at[at.inverse_scale].set(at.location.spread[-1] / self.scale)


def _expand(inputs: _Inputs, theta: Array) -> Expansion:
    data, theta = inputs.data, inputs.with_scale(theta)
    at = inputs.coordinates._replace(dist=inputs.dist)
    expansion = expand(Problem.moving_with(data, at), data.weights, theta, reversible=True)
    if inputs.shrinkage is None:
        return expansion
    return inputs.shrinkage.penalty(data, at).subtract(expansion, at, theta)

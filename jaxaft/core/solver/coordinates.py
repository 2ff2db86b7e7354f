"""The solver's parameter θ, in which the likelihood is concave and well scaled.

θ starts with (β/σ, 1/σ), Olsen's parametrisation, for centred and scaled columns. The rows'
standardised residuals are then linear in it. A scale model adds coefficients γ, which multiply each
row's σ by exp(x_scale γ). Each shape follows, on its `Parameter`'s raw scale.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxaft.core.distributions import Distribution
from jaxaft.core.likelihood import Data, Params, Response
from jaxaft.core.numerics import dot

# The median of this many rows centres a column. An outlier would drag a mean far from the others.
_CENTRE_SAMPLE = 63
# No row starts with a larger z, since Newton's method comes down exp(z) by only 1 a step.
_LARGEST_FIRST_Z = 2.5
# A start has the moment that sampling needs even at this multiple of its order.
_MOMENT_MARGIN = 1.5


class Scaling(NamedTuple):
    """(column − centre)/spread is at most 1 in size."""

    centre: Float[Array, " k"]
    spread: Float[Array, " k"]
    intercept_coef: Float[Array, " k"]
    """The coefficients that make a column of ones. If there are none, nothing is centred."""

    @classmethod
    def of(cls, columns: Array, may_be_intercept: ArrayLike) -> Self:
        constant = (columns == columns[0]).all(axis=0) & (columns[0] != 0) & may_be_intercept
        intercept = constant & (jnp.arange(len(constant)) == constant.argmax())
        sample = jnp.sort(columns[:: -(-len(columns) // _CENTRE_SAMPLE)], axis=0)
        centre = jnp.where(constant.any() & ~intercept, sample[len(sample) // 2], 0)
        spread = jnp.abs(columns - centre).max(axis=0)
        coef = intercept / jnp.where(intercept, columns[0], 1)
        return cls(centre, jnp.where(spread > 0, spread, 1), coef)

    def apply(self, columns: Array) -> Array:
        return (columns - self.centre) * (1 / self.spread)

    def undo(self, coef: Array) -> Array:
        """The same linear function, as coefficients of the original columns."""
        slope = coef / self.spread
        return slope - self.intercept_coef * (slope * self.centre).sum()

    def redo(self, coef: Array) -> Array:
        """The inverse of `undo`."""
        return (coef + self.intercept_coef * (coef * self.centre).sum()) * self.spread


def linear_columns(data: Data) -> Float[Array, "n k"]:
    """−x and then log t less any offset, so that z is linear in them."""
    log_time = data.y.log_time if data.offset is None else data.y.log_time - data.offset
    # Stacked this way, a large matrix that is stored by column is never transposed.
    return jnp.concatenate([-data.x.T, log_time[None]]).T


class Coordinates(NamedTuple):
    """What θ means. Its blocks are `coef`, `inverse_scale`, `gamma` and `shapes`."""

    dist: Distribution
    location: Scaling
    scale: Scaling | None
    start: Float[Array, " m"]
    """A θ that is safe for every mask and every weight vector."""
    free: Bool[Array, " m"]
    """The entries that are estimated. The others stay at their start."""
    basis: Float[Array, "k k"] | None = None
    """The solver's columns, as combinations of the centred and scaled ones."""

    @classmethod
    def of(cls, data: Data, dist: Distribution, fixed: Array | None) -> Self:
        """`fixed` has log σ or its coefficients and then the shapes, with NaN for the free."""
        columns, scales = linear_columns(data), 1 if data.x_scale is None else data.x_scale.shape[1]
        is_coef, dtype = jnp.arange(columns.shape[1]) < data.x.shape[1], columns.dtype
        location, scaling = Scaling.of(columns, is_coef), None
        if fixed is None:
            fixed = jnp.full(scales + len(dist.parameters), jnp.nan, dtype)
        sigma = jnp.asarray(dist.fixed_scale or jnp.exp(fixed[0]), dtype)

        starts, frees = [], []
        if data.x_scale is not None:
            is_free = jnp.isnan(fixed[:scales])
            scaling = Scaling.of(data.x_scale, is_free)
            # A column per stratum makes a column of ones too.
            are_strata = (data.x_scale.sum(axis=1) == 1).all() & ~scaling.intercept_coef.any()
            ones = jnp.where(are_strata & is_free.all(), 1, scaling.intercept_coef)
            scaling = scaling._replace(intercept_coef=ones)
            # 1/σ stands in for the first of those columns. Without any, σ stays at 1.
            sigma = jnp.where(ones.any(), jnp.nan, 1).astype(dtype)
            starts.append(jnp.where(is_free, 0, fixed[:scales] * scaling.spread))
            frees.append(is_free & ((ones == 0) | (jnp.arange(scales) != (ones != 0).argmax())))
        for place, shape in enumerate(dist.parameters, scales):
            frees.append(jnp.isnan(fixed[place, None]))
            starts.append(shape.to_raw(jnp.where(frees[-1], shape.starts[0], fixed[place])))

        spread = location.spread[-1]
        first = _LARGEST_FIRST_Z * _narrowing(data.y, dist, spread / _LARGEST_FIRST_Z)
        inverse_scale = jnp.where(jnp.isnan(sigma), first, spread / sigma)
        highest = (columns[:, -1].max() - location.centre[-1]) / spread
        excess = jnp.maximum(inverse_scale * highest - _LARGEST_FIRST_Z, 0)
        intercept = -excess * location.intercept_coef * location.spread
        linear = jnp.where(is_coef, intercept, inverse_scale)
        start, free = jnp.concatenate([linear, *starts]), [is_coef | jnp.isnan(sigma), *frees]
        return cls(dist, location, scaling, start, jnp.concatenate(free))

    @property
    def inverse_scale(self) -> int:
        return self.location.spread.shape[-1] - 1

    @property
    def coef(self) -> slice:
        return slice(self.inverse_scale)

    @property
    def linear(self) -> slice:
        """`coef` and `inverse_scale`."""
        return slice(self.inverse_scale + 1)

    @property
    def gamma(self) -> slice:
        return slice(self.linear.stop, self.shapes.start)

    @property
    def shapes(self) -> slice:
        return slice((size := self.free.shape[-1]) - len(self.dist.parameters), size)

    @property
    def whole_basis(self) -> Float[Array, "m m"]:
        """Turns θ into what it would be with no whitening."""
        identity = jnp.eye(len(self.start), dtype=self.start.dtype)
        if self.basis is None:
            return identity
        return identity.at[self.linear, self.linear].set(self.basis)

    def unwhiten(self, theta: Array, inverse: Array) -> tuple[Array, Array]:
        """θ and the inverse information, for the columns as they were."""
        if self.basis is None:
            return theta, inverse
        return dot(self.whole_basis, theta), dot(dot(self.whole_basis, inverse), self.whole_basis.T)

    def shape_values(self, raw: Any) -> tuple[Array, ...]:
        return tuple(own.from_raw(r) for own, r in zip(self.dist.parameters, raw, strict=True))

    def at_limit(self, theta: Array) -> Bool[Array, " m"]:
        """Which entries are free shapes at an end of their range."""
        values = zip(self.dist.parameters, self.shape_values(theta[self.shapes]), strict=True)
        flags = jnp.array([own.is_at_limit(value) for own, value in values], bool)
        return jnp.pad(flags, (self.shapes.start, 0)) & self.free

    def masked(self, mask: Array) -> Self:
        """With only these columns of x in the model."""
        kept = jnp.pad(mask, (0, len(self.free) - len(mask)), constant_values=True)
        return self._replace(start=jnp.where(kept, self.start, 0), free=self.free & kept)

    def to_params(self, theta: Array) -> Params:
        """In the data's own units."""
        slope = theta[self.linear] if self.basis is None else dot(self.basis, theta[self.linear])
        slope = self.location.undo(slope)
        coef, log_scale = slope[:-1] / slope[-1], -jnp.log(slope[-1])
        if self.basis is not None:
            # Undoing the centring leaves rounding error where a masked intercept is 0.
            coef *= self.free[self.coef]
        if self.scale is not None:
            log_scale = self.scale.undo(theta[self.gamma]) + self.scale.intercept_coef * log_scale
        shapes = self.shape_values(theta[self.shapes])
        return Params(coef, log_scale, jnp.squeeze(jnp.stack(shapes)) if shapes else None)

    def starting_at(self, params: Params) -> Self:
        """Before any whitening. A NaN takes the usual start, and a fixed entry keeps its value."""
        usual, scale, dtype = self.start, self.scale, self.start.dtype
        coef, log_scale = (jnp.asarray(values, dtype) for values in params[:2])
        parts = []
        if scale is not None:
            gamma, is_one = _redo_known(scale, log_scale), scale.intercept_coef != 0
            # The first entry that makes up the column of ones goes into 1/σ.
            log_scale = (gamma / (scale.spread * scale.intercept_coef))[is_one.argmax()]
            shared = jnp.where(is_one, log_scale * scale.intercept_coef * scale.spread, 0)
            parts.append(gamma - shared)
        if self.dist.parameters:
            values = jnp.asarray(params.shape, dtype).ravel()
            shapes = zip(self.dist.parameters, values, strict=True)
            parts.append(jnp.stack([own.to_raw(value) for own, value in shapes]))
        spread, index = self.location.spread[-1], self.inverse_scale
        is_given = self.free[index] & ~jnp.isnan(log_scale.reshape(()))
        factor = jnp.where(is_given, jnp.exp(-log_scale.reshape(())), usual[index] / spread)
        theta = jnp.concatenate([_redo_known(self.location, jnp.append(coef, 1)) * factor, *parts])
        return self._replace(start=jnp.where(self.free & ~jnp.isnan(theta), theta, usual))


def _redo_known(scaling: Scaling, coef: Array) -> Array:
    return jnp.where(jnp.isnan(coef), jnp.nan, scaling.redo(jnp.where(jnp.isnan(coef), 0, coef)))


def _narrowing(y: Response, dist: Distribution, scale: Array) -> Any:
    """What σ must be divided by, for sampling's moment to exist at all of the shapes' starts."""
    if y.sampling is None or not y.sampling.order:
        return 1
    divisors = 2 ** jnp.arange(12, dtype=scale.dtype)
    tilts = _MOMENT_MARGIN * y.sampling.order * scale / divisors

    def has_moment(shapes: Array) -> Array:
        return jnp.isfinite(dist.law(scale / divisors, tuple(shapes)).log_mgf(tilts))

    return divisors[jax.vmap(has_moment)(jnp.array(dist.starts, scale.dtype)).all(axis=0).argmax()]

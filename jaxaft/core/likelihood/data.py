"""A model's data and parameters, and the predictors that they give each row."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaft.core.distributions import Distribution, Law
from jaxaft.core.numerics import dot
from jaxaft.core.shapes import check_shape

LOCATION, LOG_SCALE = "location", "log_scale"


class Data(NamedTuple):
    """One pytree for the host and the device. Every leaf has the rows on its first axis."""

    designs: dict[str, Any]
    """By parameter, for those that depend on covariates. The location always has one."""
    offset: Any = None
    y: Any = None
    """A `Response`, or anything whose `response()` gives one. None for rows to predict at."""
    weights: Any = None

    @classmethod
    def of(
        cls, x: Any, y: Any = None, offset: Any = None, x_scale: Any = None, weights: Any = None
    ) -> Self:
        designs = {LOCATION: x} if x_scale is None else {LOCATION: x, LOG_SCALE: x_scale}
        return cls(designs, offset, y, weights)

    @classmethod
    def checked(
        cls, x: Any, y: Any = None, offset: Any = None, x_scale: Any = None, weights: Any = None
    ) -> Self:
        """`of`, for a caller's arguments. One number serves as every row's offset or weight."""
        x, x_scale = (None if a is None else jnp.asarray(a) for a in (x, x_scale))
        for name, design in (("x", x), ("x_scale", x_scale)):
            if design is not None and (design.ndim != 2 or len(design) != len(x)):
                raise ValueError(f"{name} must have shape (n, columns), not {design.shape}.")
        if y is not None:
            check_shape("The times of y", y.log_time, (len(x),))
        check_shape("offset", offset, (len(x),), ())
        check_shape("weights", weights, (len(x),), ())
        offset = None if offset is None else jnp.broadcast_to(jnp.asarray(offset), len(x))
        weights = None if weights is None else jnp.broadcast_to(jnp.asarray(weights), len(x))
        return cls.of(x, y, offset, x_scale, weights)

    @property
    def x(self) -> Any:
        return self.designs[LOCATION]

    @property
    def x_scale(self) -> Any:
        return self.designs.get(LOG_SCALE)

    @property
    def offset_or_zero(self) -> Any:
        return 0 if self.offset is None else self.offset

    def with_x(self, x: Any) -> Self:
        return self._replace(designs=self.designs | {LOCATION: x})

    def take(self, rows: Any) -> Self:
        return jax.tree.map(lambda leaf: leaf[rows], self)


class Params(NamedTuple):
    """The parameters of log T = x'β + σW."""

    coef: Float[Array, " p"]
    log_scale: Float[Array, "*s"]
    """log σ; with a design for it, that design's coefficients."""
    shape: Float[Array, "*k"] | None = None
    """The distribution's `parameters`: None, one number, or a vector if there are several."""

    def by_name(self, data: Data, dist: Distribution) -> dict[str, Array]:
        """For `Predictors.of`, once their shapes are checked."""
        names, (rows, columns) = [own.name for own in dist.parameters], data.x.shape
        if (self.shape is None) == bool(names):
            raise ValueError(f"Params needs a shape if and only if {dist.name!r} has one.")
        check_shape("coef", self.coef, (columns,))
        check_shape("shape", self.shape, (len(names),), () if len(names) == 1 else (len(names),))
        scales = [(), (1,), (rows,)] if data.x_scale is None else [data.x_scale.shape[1:]]
        check_shape("log_scale", self.log_scale, *scales)
        dtype = jnp.result_type(data.x, jnp.asarray(self.coef), data.offset_or_zero, 1.0)
        log_scale = self.log_scale if dist.fixed_scale is None else jnp.log(dist.fixed_scale)
        shapes = jnp.asarray(self.shape, dtype).reshape(-1) if names else ()
        values = {LOCATION: jnp.asarray(self.coef), LOG_SCALE: jnp.asarray(log_scale, dtype)}
        return values | dict(zip(names, shapes, strict=True))


class Predictors(NamedTuple):
    """All that a row's distribution depends on. The leaves broadcast against each other."""

    location: Any
    log_scale: Any
    shapes: tuple[Any, ...] = ()

    @classmethod
    def of(cls, values: Mapping[str, Any], data: Data, product: Callable = dot) -> Self:
        """A parameter is its design times its coefficients, or else one value for all rows."""
        location, log_scale, *shapes = (
            product(data.designs[name], value) if name in data.designs else value
            for name, value in values.items()
        )
        location = location if data.offset is None else location + data.offset
        return cls(location, log_scale, tuple(shapes))

    def standardise(self, log_time: Array) -> Array:
        return (log_time - self.location) * jnp.exp(-self.log_scale)

    def law(self, dist: Distribution) -> Law:
        return dist.law(jnp.exp(self.log_scale), self.shapes)

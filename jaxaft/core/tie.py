"""Makes a masked intercept follow the other entries of θ, so that it undoes their centring.

Not centring in the first place would give each mask its own design under vmap.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxaft.core.kernel import Expansion
from jaxaft.core.newton import Solution
from jaxaft.core.numerics import congruent
from jaxaft.core.problem import Coordinates


class Tie(NamedTuple):
    """`follows` is 0 if the intercept is in the model."""

    intercept: Array
    follows: Array

    @classmethod
    def of(cls, coordinates: Coordinates, in_model: Array) -> Self:
        extra = len(in_model) - len(coordinates.location.ones)
        centre, spread, ones = (jnp.pad(part, (0, extra)) for part in coordinates.location)
        sign = (ones * spread * ~in_model).sum()
        return cls((ones != 0).astype(ones.dtype), sign * centre / jnp.where(spread > 0, spread, 1))

    def restrict(self, at: Callable[[Array], Expansion]) -> Callable[[Array], Expansion]:
        def restricted(theta: Array) -> Expansion:
            full = at(self.forward(theta))
            gradient = full.gradient + self.follows * (full.gradient * self.intercept).sum()
            information = congruent(full.information, self.intercept, self.follows)
            return full._replace(gradient=gradient, information=information)

        return restricted

    def release(self, solution: Solution) -> Solution:
        inverse = congruent(solution.last.inverse, self.follows, self.intercept)
        last = solution.last._replace(step=self.forward(solution.last.step), inverse=inverse)
        return solution._replace(theta=self.forward(solution.theta), last=last)

    def forward(self, theta: Array) -> Array:
        return theta + self.intercept * (self.follows * theta).sum()

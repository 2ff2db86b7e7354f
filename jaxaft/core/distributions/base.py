"""What a distribution declares: its shapes, its law, and what may be assumed of it."""

import math
from abc import ABC, abstractmethod
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp

from jaxaft.core.distributions.law import Law

# A shape this near an end of its range, as a share of half the range, is at that end.
_AT_LIMIT = 1e-4


@dataclass(frozen=True)
class Parameter:
    """One shape of a distribution: a number that is estimated beside β and σ.

    Parameters
    ----------
    name : str
        As in `Fit.params`.
    starts : tuple of float
        A fit climbs from each, and the best maximum stands.
    bounds : (float, float), optional
        The range in which it is estimated. Without one it may be any number.
    symbol : str, optional
        What reports call it, if not its name.
    """

    name: str
    starts: tuple[float, ...] = (0.0,)
    _: KW_ONLY
    bounds: tuple[float, float] | None = None
    symbol: str | None = None

    def __post_init__(self) -> None:
        if self.name in ("location", "log_scale"):
            raise ValueError(f"Every model has a {self.name!r}. Give the shape another name.")
        low, high = self.bounds or (-math.inf, math.inf)
        if not (self.starts and all(low < start < high for start in self.starts)):
            raise ValueError(f"The shape {self.name!r} needs a start inside ({low:g}, {high:g}).")
        if self.bounds and not math.isfinite(high - low):
            raise ValueError(f"The bounds of {self.name!r} must be finite. Estimate its logarithm.")

    @property
    def title(self) -> str:
        return f"shape {self.symbol or self.name}"

    def from_raw(self, raw: Any) -> Any:
        """From the solver's scale. A sine makes a maximum at a bound a stationary point."""
        if self.bounds is None:
            return raw
        middle, half = self._middle_and_half
        return middle + half * jnp.sin(raw / half)

    def to_raw(self, value: Any) -> Any:
        if self.bounds is None:
            return value
        middle, half = self._middle_and_half
        return half * jnp.arcsin(jnp.clip((value - middle) / half, -1, 1))

    def is_at_limit(self, value: Any) -> Any:
        middle, half = self._middle_and_half
        return abs(value - middle) > half * (1 - _AT_LIMIT)

    @property
    def _middle_and_half(self) -> tuple[float, float]:
        if self.bounds is None:
            return 0, math.inf
        return sum(self.bounds) / 2, (self.bounds[1] - self.bounds[0]) / 2


class Distribution(ABC):
    """The law of W in log T = x'β + σW, as a pytree. Write a subclass as a frozen dataclass.

    Attributes
    ----------
    name : str
    parameters : tuple of Parameter
        Its shapes, in the order of `Params.shape` and of `law`'s arguments.
    leaves : tuple of str
        The attributes that hold arrays, such as knots. A change to their values compiles nothing.
    fixed_scale : float or None
    concave : bool
        Whether W has one law, with a log-concave density. The search's proofs rest on this.
    uses_scale : bool
        Whether `law` depends on σ.
    nodes : int
        How many values a tail probability computes per row.
    contains : tuple of str
        The names of the built-in distributions that are a case of it, for likelihood-ratio tests.
    typical_time : str
        What exp(x'β) is called.
    usual_shape : (str, int) or None
        The name of a power of σ that is known as its shape, and that power.
    """

    name: str
    parameters: tuple[Parameter, ...] = ()
    leaves: ClassVar[tuple[str, ...]] = ()
    fixed_scale: ClassVar[float | None] = None
    concave: ClassVar[bool] = False
    uses_scale: ClassVar[bool] = False
    nodes: ClassVar[int] = 1
    contains: ClassVar[tuple[str, ...]] = ()
    typical_time: ClassVar[str] = "time scale"
    usual_shape: ClassVar[tuple[str, int] | None] = None

    @abstractmethod
    def law(self, scale: Any, shapes: tuple[Any, ...]) -> Law:
        """The law of W, for σ and a value of each of the `parameters`."""

    @property
    def has_one_maximum(self) -> bool:
        """Whether a plain likelihood has a single maximum, so that one start is enough."""
        return self.concave

    @property
    def starts(self) -> list[tuple[float, ...]]:
        """Every shape's first start; and then each later start, with the others at their first."""
        first = tuple(parameter.starts[0] for parameter in self.parameters)
        return [first] + [
            (*first[:place], start, *first[place + 1 :])
            for place, parameter in enumerate(self.parameters)
            for start in parameter.starts[1:]
        ]

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._with_leaves)

    def _flatten(self) -> tuple[list[Any], Self]:
        return [getattr(self, n) for n in self.leaves], self._with_leaves([None] * len(self.leaves))

    def _with_leaves(self, values: Any) -> Self:
        result = copy(self) if self.leaves else self
        for name, value in zip(self.leaves, values, strict=True):
            object.__setattr__(result, name, value)
        return result


class OneLaw(Distribution, Law):
    """A distribution that is its own law."""

    def law(self, scale: Any, shapes: tuple[Any, ...]) -> Law:
        return self

"""The penalty f(p, n) of each size, and the criteria that its curves pass through."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from jaxaft import messages
from jaxaft.arrays import Floats

_NAMES = {"size": "size", "aicc": "AICc's penalty"}
_OWN = "your penalty"


class Penalty(NamedTuple):
    name: str
    function: Callable[[Any, float], float]

    @classmethod
    def of(cls, given: Any, uncounted: int) -> Self:
        """`uncounted` is how many estimated parameters a model's size leaves out."""

        def small_sample(size: float, n: float) -> float:
            """Twice this is AICc's penalty."""
            count = size + uncounted
            return count * n / (n - count - 1) if n > count + 1 else math.inf

        if callable(given):
            return cls(_OWN, given)
        if not (isinstance(given, str) and given.lower() in _NAMES):
            raise ValueError(
                f"penalty= takes {messages.listing(_NAMES).replace(' and ', ', ')} or a function "
                f"f(p, n), not {given!r}."
            )
        name = given.lower()
        return cls(_NAMES[name], small_sample if name == "aicc" else lambda size, n: size)

    def values(self, sizes: np.ndarray, n: float) -> Floats:
        """An infinite penalty rules a size out."""
        values = np.array([float(self.function(size, n)) for size in sizes.tolist()])
        if (bad := ~(values > -np.inf)).any():
            raise ValueError(
                f"The penalty is {values[bad][0]} at size {sizes[bad][0]}. Give a number, or "
                "infinity to rule that size out."
            )
        if (values == np.inf).all():
            raise ValueError(
                f"The penalty is infinite at every size, with n = {n:g}. Use penalty='size'."
            )
        return values

    def criteria(self, bic_count: float | None) -> dict[str, float]:
        """The λ at which the curves are a known criterion, by its name."""
        if self.name != _NAMES["size"]:
            return {} if self.name == _OWN else {"AICc": 2.0}
        return {"AIC": 2.0} | ({} if bic_count is None else {"BIC": math.log(max(bic_count, 1))})


def default_lambda_max(n: float) -> float:
    return 4 * math.log(max(n, 2))

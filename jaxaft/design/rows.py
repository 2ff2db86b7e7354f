"""The data that a model is fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import jax
import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.core.likelihood import Data
from jaxaft.design.frame import Frame
from jaxaft.design.specification import Specification
from jaxaft.design.times import Times


@dataclass(frozen=True, eq=False)
class Design:
    """The rows that are used, in arrays that share no memory with the caller's frame."""

    spec: Specification
    data: Data
    """Its `y` is `Times`."""
    cluster: Integers | None
    complete: Flags
    """Which of the caller's rows these are."""
    frame: Frame
    reference: Data | None = None
    """A sample of the population's covariates, weighted by the units that each row stands for."""

    @cached_property
    def pooled(self) -> Data:
        """What the likelihood runs over: these rows, and then any reference rows."""
        if self.times.sampling is None:
            return self.data
        own = self.data._replace(y=self.times._replace(entry=None))
        if self.reference is None:
            return own
        both = jax.tree.map(lambda *parts: np.concatenate(parts), own, self.reference)
        return both._replace(y=both.y._replace(reference=np.arange(len(both.x)) >= self.spec.rows))

    @property
    def x(self) -> Floats:
        return self.data.x

    @property
    def times(self) -> Times:
        return self.data.y

    @property
    def weights(self) -> Floats:
        return self.data.weights

    @property
    def log_times(self) -> Floats:
        """Less any offset."""
        return np.log(self.times.lower) - self.data.offset_or_zero

    def describe(self, rows: Flags) -> str:
        """'where arm is 'C'' if whole levels make up these rows, or else 'in rows 3 and 8'."""
        levels, left = [], rows.copy()
        for term in self.spec.terms + (self.spec.scale.terms if self.spec.scale else ()):
            used = pd.DataFrame(self.frame.used_by(" ".join(term.factors)))
            if used.empty or not (term.categorical or (used.nunique() <= 2).all()):
                continue
            for values, group in used.groupby(list(used), observed=True):
                if rows[group.index].all() and left[group.index].any():
                    left[group.index] = False
                    shown = (messages.listing([value]) for value in values)
                    levels.append(" and ".join(map("{} is {}".format, used, shown)))
        places = [f"where {level}" for level in levels]
        return " or ".join(places + ([f"in {self.frame.where(left)}"] if left.any() else []))

    def subset(self, positions: set[int]) -> Self:
        """The intercept and some of the terms, on the same rows."""
        spec = self.spec
        terms = [spec.terms[position] for position in sorted(positions)]
        for kept in terms:
            for term in spec.terms:
                if term.factors < kept.factors and term not in terms:
                    raise ValueError(f"{kept.name!r} needs its margin {term.name!r} too.")
        location, columns = spec.location.subset(terms)
        spec = replace(spec, formula=spec.spelled(location), location=location)
        data = self.data.with_x(self.x[:, columns])
        reference = self.reference and self.reference.with_x(self.reference.x[:, columns])
        return replace(self, spec=spec, data=data, reference=reference)

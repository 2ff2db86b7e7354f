"""Which coefficients a resample says nothing of, so that the others can be kept."""

from functools import cached_property

import jax
import numpy as np

from jaxaft.arrays import Flags, Floats
from jaxaft.design import Times
from jaxaft.estimators.collinearity import find_aliased
from jaxaft.estimators.divergence import find_divergence, undetermined_columns


class Estimable:
    """For one design. A column that is aliased in the data themselves takes no part."""

    def __init__(self, x: Floats) -> None:
        self._x = x

    @cached_property
    def _aliased(self) -> Flags:
        return find_aliased(self._x)

    def lacking(self, rows: Flags, aliased: Flags, runs_off: Times | None = None) -> Flags | None:
        """The columns with no estimate from these rows, whose fit found some `aliased`.

        Where a reference level is absent, that is the intercept and all the other levels, since
        they change their meaning. Give the times if the fit diverged. The result is then None if
        the data do not show why, and nothing can be trusted.
        """
        lacking, own = aliased | self._aliased, ~self._aliased
        if runs_off is None and (lacking == self._aliased).all():
            return lacking
        x, counted = self._x[rows], np.ones(rows.sum(), bool)
        if runs_off is not None:
            times = jax.tree.map(lambda leaf: leaf[rows], runs_off)
            if (divergence := find_divergence(x, times, aliased)) is None:
                return None
            counted = ~divergence.rows
        lacking[own] |= undetermined_columns(x[np.ix_(counted, own)])
        return lacking

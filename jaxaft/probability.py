"""Margins and p-values. SciPy takes a fifth of a second to import, so the normal does without."""

import math
from numbers import Real
from statistics import NormalDist

import numpy as np

from jaxaft.arrays import Floats


def check_level(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level= lies between 0 and 1, such as 0.95, not {level!r}.")
    return level


def margin(level: float, df: float = math.inf) -> float:
    """The half-width of a t interval, or of a normal one, in standard errors."""
    upper = (1 + check_level(level)) / 2
    if df == math.inf:
        return NormalDist().inv_cdf(upper)
    from scipy.special import stdtrit

    return float(stdtrit(df, upper))


def two_sided_p(statistics: Floats, df: float = math.inf) -> Floats:
    if df == math.inf:
        return np.array([math.erfc(abs(z) / math.sqrt(2)) for z in statistics])
    from scipy.special import stdtr

    return 2 * np.asarray(stdtr(df, -np.abs(statistics)), float)


def chi_squared_p(statistic: float, df: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic)) if df else math.nan

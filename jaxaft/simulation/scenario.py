"""How simulated data are made."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxaft import batching, core, messages
from jaxaft.core.likelihood import PowerSampling, Sampling
from jaxaft.core.numerics import dot
from jaxaft.design import INTERCEPT, Table, find_distribution
from jaxaft.estimators.collinearity import is_collinear

# So many draws calibrate the censoring to 0.001, and so many show any columns that nearly agree.
_PILOT_ROWS, _TESTED_ROWS = 2**18, 2**12


class Sample(NamedTuple):
    """One simulated data set, as an analysis receives it."""

    x: Array
    """(n, p), with the intercept first."""
    time: Array
    event: Array
    entry: Array | None
    """Of a prevalent cohort."""
    truth: core.Params
    key: Array
    """For the analysis's own random numbers."""

    @property
    def y(self) -> core.Response:
        """Without the entry times."""
        return core.right_censored(self.time, self.event)


class Settings(NamedTuple):
    """A scenario's numbers. Scenarios that differ only in these share their compiled code."""

    truth: core.Params
    mixing: Any
    """Turns independent normals into correlated covariates."""
    pool: Any
    """If there is one, covariates are its rows, drawn with replacement."""
    censoring_scale: Any


@dataclass(frozen=True)
class Source:
    """A scenario's form."""

    n: int
    dist: core.Distribution
    sampling: Sampling | None
    covariates: Callable[[Array, int], Array] | None
    fingerprint: str = ""
    """Of what that function computes."""

    def draw_x(self, settings: Settings, key: Array, rows: int) -> Array:
        if settings.pool is not None:
            return settings.pool[jax.random.randint(key, (rows,), 0, len(settings.pool))]
        if self.covariates is not None:
            x = jnp.reshape(self.covariates(key, rows), (rows, -1)).astype(float)
        else:
            normal = jax.random.normal(key, (rows, len(settings.mixing)))
            x = dot(normal, settings.mixing)
        return jnp.column_stack([jnp.ones(rows), x])

    def draw_whole(
        self, settings: Settings, key: Array, rows: int
    ) -> tuple[Array, Array, Any, Array]:
        """x, the uncensored times, any entry times, and the follow-up on a scale of 1."""
        keys, truth = jax.random.split(key, 3), settings.truth
        x, entry = self.draw_x(settings, keys[0], rows), None
        if isinstance(self.sampling, core.LengthBiased):
            entry, time, _ = core.draw_cohort(keys[1], truth, x, dist=self.dist)
        else:
            time = core.draw_times(keys[1], truth, x, dist=self.dist, sampling=self.sampling)
        unit = core.Params(jnp.zeros(1), truth.log_scale)
        return x, time, entry, core.draw_times(keys[2], unit, x[:, :1])

    def draw(self, settings: Settings, seed: Any, index: Any) -> Sample:
        data_key, own_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), index))
        x, time, entry, follow_up = self.draw_whole(settings, data_key, self.n)
        end = (0 if entry is None else entry) + settings.censoring_scale * follow_up
        event = ~(time > end)
        return Sample(x, jnp.where(event, time, end), event, entry, settings.truth, own_key)


@dataclass(frozen=True, eq=False)
class Scenario:
    """A population log T = x'β + σW, and how a data set is taken from it.

    Parameters
    ----------
    n : int
    coef : list or dict
        β, the intercept first. A dict also names the terms.
    dist, scale, shape
        The distribution as in `fit`, σ, and any shapes in the order of `Fit.params`.
    covariates : function, frame or matrix, optional
        `f(key, n)` written in JAX, or numeric rows to draw with replacement; neither has an
        intercept. By default they are standard normal.
    correlation : float
        Between each pair of the default covariates.
    sampling : SizeBiased, LengthBiased or CurrentDuration, optional
    fixed_covariates : bool
        Under sampling, whether one unit is drawn for each x, so that x is not tilted.
    censoring : float
        The expected share of censored times. Follow-up is an independent Weibull time with the
        same σ, measured from any entry, and its scale is calibrated to within about 0.001.

    Examples
    --------
    >>> import jaxaft
    >>> scenario = jaxaft.Scenario(5000, {"Intercept": 1.0, "dose": 0.5}, censoring=0.3)
    >>> data = scenario.draw(seed=0)
    >>> list(data), round(float(data["event"].mean()), 1)
    (['dose', 'time', 'event'], 0.7)
    """

    n: int
    coef: Any
    _: KW_ONLY
    dist: Any = "weibull"
    scale: float = 1.0
    shape: float | Sequence[float] | None = None
    covariates: Any = None
    correlation: float = 0.0
    sampling: Sampling | None = None
    fixed_covariates: bool = False
    censoring: float = 0.0

    def __post_init__(self) -> None:
        dist, values, terms = self.source.dist, self._values, len(self.names) - 1
        takes_censoring = self.sampling is None or isinstance(self.sampling, core.LengthBiased)
        is_scale = isinstance(self.scale, Real) and 0 < self.scale < math.inf
        rules = [
            (isinstance(self.n, Integral) and self.n >= 2, "n is a whole number from 2 up"),
            (
                values.ndim == 1 and values.size and np.isfinite(values).all(),
                "coef is a list of finite numbers, the intercept first",
            ),
            (
                is_scale and dist.fixed_scale in (None, self.scale),
                "scale is positive, and 1 for the exponential",
            ),
            (
                (0 if self.shape is None else np.size(self.shape)) == len(dist.parameters),
                "shape is given for a distribution that has any, with a value for each",
            ),
            (
                isinstance(self.sampling, PowerSampling | None),
                "sampling is SizeBiased(), LengthBiased() or CurrentDuration()",
            ),
            (0 <= self.censoring < 1, "censoring is a share from 0 up to but not including 1"),
            (
                takes_censoring or not self.censoring,
                "censoring under sampling needs LengthBiased()",
            ),
            (
                -1 / max(terms - 1, 1) < self.correlation < 1,
                "correlation lies between -1/(terms - 1) and 1",
            ),
            (
                self.covariates is None or not self.correlation,
                "correlation is for the default covariates only",
            ),
        ]
        for holds, rule in rules:
            if not holds:
                raise ValueError(f"In a Scenario, {rule}.")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""
        if isinstance(self.coef, Mapping | pd.Series):
            return tuple(map(str, self.coef.keys()))
        if self._frame is not None:
            return INTERCEPT, *self._frame.columns
        return INTERCEPT, *(f"x{place}" for place in range(1, self._values.size))

    def draw(self, seed: int = 0, index: int = 0) -> pd.DataFrame:
        """The data set that `simulate` draws under this seed and number: terms, time and event."""
        with batching.own_settings():
            draw = batching.one_off(Source.draw, 0)
            x, time, event, entry, *_ = draw(self.source, self.settings, seed, index)
        columns = {"time": time, "event": event} | ({} if entry is None else {"entry": entry})
        terms = pd.DataFrame(np.asarray(x)[:, 1:], columns=list(self.names[1:]))
        return terms.assign(**jax.device_get(columns))[[*terms, *columns]]

    @cached_property
    def source(self) -> Source:
        source = Source(self.n, find_distribution(self.dist), self.sampling, None)
        if not callable(function := self.covariates):
            return source
        computes = batching.fingerprint(lambda seed: function(jax.random.key(seed), 2), 0)
        return replace(source, covariates=function, fingerprint=computes)

    @cached_property
    def settings(self) -> Settings:
        terms, source = self._values.size - 1, self.source
        shape = None if self.shape is None else np.asarray(self.shape, float)
        parts: tuple[Any, ...] = self._values, np.log(np.float64(self.scale)), shape
        truth = core.Params(*parts)
        mixing = np.linalg.cholesky(np.where(np.eye(terms), 1.0, self.correlation)).T
        settings = Settings(truth, mixing, self._given_rows(), np.float64(np.inf))
        with batching.own_settings():
            two_rows = jax.eval_shape(partial(source.draw_x, rows=2), settings, jax.random.key(0))
            columns = two_rows.shape[1]
            if columns != terms + 1:
                raise ValueError(
                    f"The covariates have {messages.count(columns - 1, 'column')}, so coef needs "
                    f"{columns} values with the intercept, not {terms + 1}."
                )
            tilts = self.sampling is not None and not self.fixed_covariates
            pool, ratios = batching.one_off(_pilot, 0, 1)(replace(source, n=0), tilts, settings)
        if np.isnan(ratios).any():
            raise ValueError(
                f"The {source.dist.name} distribution at scale={self.scale:g} lacks the moment "
                "that this sampling needs, so no such sample exists. It needs a smaller scale."
            )
        follow_up = np.quantile(ratios, 1 - self.censoring) if self.censoring else np.inf
        return settings._replace(pool=pool, censoring_scale=np.float64(follow_up))

    @cached_property
    def is_collinear(self) -> bool:
        """Whether the population's covariates are nearly dependent."""
        settings = self.settings
        if settings.pool is not None:
            return is_collinear(np.asarray(settings.pool))
        if self.source.covariates is None:
            return len(mixing := settings.mixing) > 0 and is_collinear(np.vstack([mixing, -mixing]))
        with batching.own_settings():
            draw = batching.one_off(Source.draw_x, 0, 3, work=1)
            x = draw(self.source, settings, jax.random.key(0), _TESTED_ROWS)
            return is_collinear(np.asarray(x))

    @cached_property
    def _values(self) -> np.ndarray:
        values = list(self.coef.values()) if isinstance(self.coef, Mapping) else self.coef
        return np.array(values, float)

    @cached_property
    def _frame(self) -> pd.DataFrame | None:
        """The covariates, if they are a table whose columns have names."""
        if not (hasattr(self.covariates, "columns") or isinstance(self.covariates, Mapping)):
            return None
        table = Table(self.covariates)
        return pd.DataFrame({name: table.column(name).array for name in table.names})

    def _given_rows(self) -> np.ndarray | None:
        if self.covariates is None or callable(self.covariates):
            return None
        rows = self._frame if self._frame is not None else pd.DataFrame(self.covariates)
        if self._frame is not None and set(self.names[1:]) <= set(rows):
            rows = rows[list(self.names[1:])]
        for name, column in rows.items():
            if column.dtype.kind not in "biuf" or not np.isfinite(column.astype(float)).all():
                raise ValueError(
                    f"The covariate {name!r} holds text or a missing value. Drop incomplete rows, "
                    "and code factors with pd.get_dummies."
                )
        return np.column_stack([np.ones(len(rows)), rows.to_numpy(float)])


def _pilot(source: Source, tilts: bool, settings: Settings) -> tuple[Any, Array]:
    """The pool of covariates, tilted if need be; and the scale that would censor each of many."""
    keys = jax.random.split(jax.random.key(0), 3)
    if tilts and source.sampling is not None:
        x = source.draw_x(settings, keys[0], _PILOT_ROWS)
        options: dict[str, Any] = {"dist": source.dist, "sampling": source.sampling}
        rows = core.draw_rows(keys[1], settings.truth, x, _PILOT_ROWS, **options)
        settings = settings._replace(pool=x[rows])
    _, time, entry, follow_up = source.draw_whole(settings, keys[2], _PILOT_ROWS)
    return settings.pool, (time - (0 if entry is None else entry)) / follow_up

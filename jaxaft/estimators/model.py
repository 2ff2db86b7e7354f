"""A fitted model's numbers, and what they give for any rows."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.core.likelihood import LOCATION, LOG_SCALE, Data, Predictors
from jaxaft.design import Specification

SCALE_NAME = "log(scale)"
# A row's prediction stands if no undetermined direction of length 1 moves it by more than this.
_UNMOVED = 1e-4
# A variance is lost once its rounding error passes this share of it.
_MOST_ROUNDING = 0.01


def parameter_blocks(spec: Specification, dist: Any) -> dict[str, slice]:
    """Where each parameter stands among the values: β, log σ or its coefficients, each shape."""
    widths = {LOCATION: len(spec.columns)}
    if dist is not None:
        widths[LOG_SCALE] = len(spec.scale.columns) if spec.scale else 1
        widths |= {shape.name: 1 for shape in dist.parameters}
    stops = np.cumsum(list(widths.values())).tolist()
    return {name: slice(end - widths[name], end) for name, end in zip(widths, stops, strict=True)}


def parameter_names(spec: Specification, dist: Any) -> pd.Index:
    if dist is None:
        return pd.Index(spec.columns)
    scales = [SCALE_NAME]
    if spec.strata is not None:
        scales = [f"{SCALE_NAME}[{spec.strata.name}={level}]" for level in spec.strata]
    elif spec.scale:
        scales = [f"{SCALE_NAME}:{column}" for column in spec.scale.columns]
    shapes = (f"({own.name})" if own.name in spec.columns else own.name for own in dist.parameters)
    return pd.Index([*spec.columns, *scales, *shapes])


class NoEstimate(NamedTuple):
    """The parameters that the data do not determine. Each is held at a value that fits."""

    limits: dict[int, float]
    """What is reported in their place: ±inf or NaN."""
    aliased: tuple[int, ...]
    """Those that earlier columns determine. The others run off."""
    directions: Floats
    """A column for each direction of the parameters that changes no fitted row."""
    separated: Flags
    """The censored rows whose fitted times go to 0 or infinity, and which then say nothing."""

    @property
    def diverging(self) -> list[int]:
        return [position for position in self.limits if position not in self.aliased]


@dataclass(frozen=True, eq=False)
class Model:
    dist: Any
    """None if the estimator assumes none. The values are then β alone."""
    spec: Specification
    values: Floats
    """All finite."""
    covariance: Floats
    """Robust if the specification says so; 0 for what is fixed or has no estimate."""
    inverse_information: Floats
    lacking: NoEstimate
    fixed: tuple[int, ...] = ()
    """The positions that the caller fixed by name."""
    df_resid: float = math.inf
    """Of its t intervals."""

    @cached_property
    def blocks(self) -> dict[str, slice]:
        return parameter_blocks(self.spec, self.dist)

    @cached_property
    def names(self) -> pd.Index:
        return parameter_names(self.spec, self.dist)

    @property
    def fixed_scale(self) -> float | None:
        return self.dist and (self.dist.fixed_scale or self.spec.fixed_scale)

    @property
    def shown(self) -> Integers:
        """The positions of the parameters, without a fixed σ."""
        positions = np.arange(len(self.values))
        return np.delete(positions, self.blocks[LOG_SCALE]) if self.fixed_scale else positions

    @property
    def df(self) -> int:
        return len(self.shown) - len(self.lacking.aliased) - len(self.fixed)

    @property
    def reported(self) -> tuple[Floats, Floats]:
        """The values and their covariance, with the limits in place."""
        values, covariance = self.values.copy(), self.covariance.copy()
        for position, limit in self.lacking.limits.items():
            values[position] = limit
            covariance[position] = covariance[:, position] = np.nan
        return values, covariance

    def designs(self, data: Data) -> list[tuple[Floats, slice]]:
        """For each predictor: its design, and its block of the values."""
        ones = np.ones((len(data.x), 1))
        return [(data.designs.get(name, ones), block) for name, block in self.blocks.items()]

    def predictors(self, data: Data) -> Predictors:
        return predictors(self.blocks, self.values, data)

    def predictor_covariance(self, data: Data) -> Floats:
        designs = self.designs(data)
        entries = [
            [np.einsum("nk,nk->n", a @ self.covariance[i, j], b) for b, j in designs]
            for a, i in designs
        ]
        # With nearly aliased columns, a row's variance is a small difference of huge terms.
        se = np.sqrt(np.diag(self.covariance)[self.blocks[LOCATION]])
        rounding = np.finfo(float).eps * np.einsum("np,p->n", np.abs(data.x), se) ** 2
        entries[0][0][rounding > _MOST_ROUNDING * entries[0][0]] = np.nan
        return np.moveaxis(np.array(entries), -1, 0)

    def is_determined(self, data: Data) -> Flags:
        """Which rows' predictors the fitted data determine."""
        directions = self.lacking.directions
        return is_determined(sum(a @ directions[block] for a, block in self.designs(data)))


def predictors(blocks: dict[str, slice], values: Floats, data: Data) -> Predictors:
    """Of one model; or by model and row, if the values have a row for each model."""
    named = {name: values[..., block] for name, block in blocks.items()}
    if values.ndim == 1:
        named = {name: own if name in data.designs else own[0] for name, own in named.items()}
    # A BLAS call would leave its threads spinning on the cores that JAX is about to use.
    product = partial(np.einsum, "np,...p->...n")
    return Predictors.of(named | {LOG_SCALE: named.get(LOG_SCALE)}, data, product)


def is_determined(changes: Any) -> Flags:
    """From how far each direction that changes no fitted row would move these rows."""
    return np.abs(changes).max(axis=1, initial=0) < _UNMOVED

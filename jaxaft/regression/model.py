"""A fitted model's numbers, and what they give for any rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import core
from jaxaft.core.likelihood import Predictors
from jaxaft.design import Covariates, Specification

Floats = NDArray[np.float64]
LOG_SCALE, SHAPE = "log(scale)", "(shape)"


@dataclass(frozen=True, eq=False)
class Model:
    """The parameters are β, then log σ or its coefficients, then any shape."""

    dist: core.Distribution
    spec: Specification
    values: Floats
    """All finite. One that the data do not determine is held at a value that fits."""
    covariance: Floats
    """Robust if the specification says so; 0 for what is fixed or held."""
    inverse_information: Floats
    limits: dict[int, float]
    """What is reported for the parameters that have no finite estimate: ±inf or NaN."""
    undetermined: Floats
    """A column for each direction of the parameters that changes no fitted row."""

    @property
    def columns(self) -> int:
        return len(self.spec.columns)

    @property
    def fixed_scale(self) -> float | None:
        return self.dist.fixed_scale or self.spec.fixed_scale

    @property
    def scale_part(self) -> slice:
        return slice(self.columns, len(self.values) - (self.dist.shape_limit is not None))

    @cached_property
    def names(self) -> pd.Index:
        spec, scales = self.spec, [LOG_SCALE]
        if spec.strata is not None:
            scales = [f"{LOG_SCALE}[{spec.strata.name}={level}]" for level in spec.strata]
        elif spec.scale:
            scales = [f"{LOG_SCALE}:{column}" for column in spec.scale.columns]
        return pd.Index([*spec.columns, *scales, SHAPE][: len(self.values)])

    @property
    def estimated(self) -> NDArray[np.intp]:
        """The positions of the parameters, without a fixed σ."""
        return np.delete(np.arange(len(self.values)), [self.columns] * bool(self.fixed_scale))

    @property
    def reported(self) -> tuple[Floats, Floats]:
        """The values and their covariance, with the limits in place."""
        values, covariance = self.values.copy(), self.covariance.copy()
        for position, limit in self.limits.items():
            values[position] = limit
            covariance[position] = covariance[:, position] = np.nan
        return values, covariance

    def designs(self, covariates: Covariates) -> list[tuple[Floats, slice]]:
        """For the location, log σ and any shape: the design, and its part of the parameters."""
        ones = np.ones((len(covariates.x), 1))
        x_scale = ones if covariates.x_scale is None else covariates.x_scale
        designs = [(covariates.x, slice(self.columns)), (x_scale, self.scale_part)]
        return designs + [(ones, slice(-1, None))] * (self.dist.shape_limit is not None)

    def predictors(self, covariates: Covariates) -> Predictors:
        """What is the same for all rows stays one number."""
        x, offset, x_scale = covariates
        # A BLAS call would leave its threads spinning on the cores that JAX is about to use.
        location = np.einsum("np,p->n", x, self.values[: self.columns])
        gamma = self.values[self.scale_part]
        parts: tuple[Any, ...] = (
            location if offset is None else location + offset,
            gamma[0] if x_scale is None else np.einsum("ns,s->n", x_scale, gamma),
            None if self.dist.shape_limit is None else self.values[-1],
        )
        return Predictors(*parts)

    def predictor_covariance(self, covariates: Covariates) -> Floats:
        designs = self.designs(covariates)
        entries = [
            [np.einsum("nk,nk->n", a @ self.covariance[i, j], b) for b, j in designs]
            for a, i in designs
        ]
        # With nearly aliased columns, a row's variance is a small difference of huge terms.
        se = np.sqrt(np.diag(self.covariance)[: self.columns])
        rounding = np.finfo(float).eps * np.einsum("np,p->n", np.abs(covariates.x), se) ** 2
        entries[0][0][rounding > 0.01 * entries[0][0]] = np.nan
        return np.moveaxis(np.array(entries), -1, 0)

    def is_determined(self, covariates: Covariates) -> NDArray[np.bool_]:
        """Which rows' predictors the fitted data determine."""
        return is_determined(
            sum(a @ self.undetermined[part] for a, part in self.designs(covariates))
        )


def is_determined(changes: Any) -> NDArray[np.bool_]:
    """From how far each direction that changes no fitted row would move these rows."""
    return np.abs(changes).max(axis=1, initial=0) < 1e-4

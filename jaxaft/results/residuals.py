"""The residuals of each kind."""

import numpy as np
import pandas as pd

from jaxaft import core, messages
from jaxaft.core import residuals
from jaxaft.core.likelihood import Data
from jaxaft.design import Design
from jaxaft.estimators import Model
from jaxaft.estimators.influence import by_row, dfbeta

_KINDS = {
    "standardised": residuals.standardised,
    "cox_snell": residuals.cox_snell,
    "martingale": residuals.martingale,
    "deviance": residuals.deviance,
}


def with_hazards(data: Data) -> Data:
    """The rows under the law that gives their hazards: in a prevalent cohort, that since entry."""
    times = data.y
    if not isinstance(times.sampling, core.LengthBiased):
        return data
    if times.entry is not None:
        return data._replace(y=times._replace(sampling=None))
    if not times.exact.all():
        raise ValueError(
            "A censored prevalent case's hazard counts from its entry, so this needs "
            "Surv(entry, time, event). Without entry times, use deviance residuals and "
            "plot(kind='survival')."
        )
    return data


def of_kind(kind: str, model: Model, design: Design) -> pd.Series | pd.DataFrame:
    kind = kind.lower().replace("-", "_").replace("standardized", "standardised")
    if kind == "dfbeta":
        changes = dfbeta(model, design)[: design.spec.rows]
        changes[:, list(model.lacking.limits)] = np.nan
        estimated = model.shown
        return pd.DataFrame(changes[:, estimated], design.frame.labels, model.names[estimated])
    if kind not in _KINDS:
        suggestion = messages.suggestion(kind, [*_KINDS, "dfbeta"])
        raise ValueError(f"There is no residual {kind!r}. {suggestion}")
    # In the limit, a separated row lies infinitely far from its fitted time, and fits perfectly.
    separated = model.lacking.separated
    left = design.times.has_event[separated]
    limits = {"standardised": np.where(left, np.inf, -np.inf), "cox_snell": left}
    data = with_hazards(design.data) if kind in ("cox_snell", "martingale") else design.data
    values = by_row(_KINDS[kind], model, data)
    values[separated] = limits.get(kind, 0)
    return pd.Series(values, design.frame.labels, name=kind)

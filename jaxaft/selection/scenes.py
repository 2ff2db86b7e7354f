"""Computes what the figures of a selection show."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxaft import plots
from jaxaft.selection.models import Floats
from jaxaft.selection.plan import NOISE

if TYPE_CHECKING:
    from jaxaft.selection.curves import Curves, Model

_PLOTTED_PROBABILITY = 0.04
_PLOTTED_LAMBDAS = 600


def scene(curves: "Curves", kind: str) -> plots.Scene:
    lambdas = np.linspace(0, curves.lambda_max, _PLOTTED_LAMBDAS)
    resampled = plots.needs_resamples(kind)
    title, probabilities = _probability_curves(curves, lambdas) if resampled else ("", {})
    return plots.Scene(
        lambdas=lambdas,
        loss_name=curves._loss_name,
        penalty_name=curves._penalty_name,
        models=curves._frame(curves._leaders).assign(penalty=curves._leaders.penalty),
        ranks=curves._leaders.ranks(lambdas),
        k_rank_curves=np.sort(curves._leaders.criterion(lambdas[:, None]))[:, : curves.k_best],
        envelope=curves.envelope.assign(
            penalty=pd.Series(curves._original.segments.models.penalty)
        ),
        choices={"curve": curves.model} | {rule: curves.model_at(rule) for rule in curves.criteria},
        criteria=curves.criteria,
        probabilities=probabilities,
        probabilities_title=title,
        inclusion=curves.inclusion(lambdas) if resampled else None,
        baseline=NOISE if curves._noise else None,
        resamples=curves._resampled.usable if curves._resampled else 0,
        out_of_bag=curves._out_of_bag_curve(lambdas) if kind == "out_of_bag" else None,
    )


def _probability_curves(curves: "Curves", lambdas: Floats) -> tuple[str, dict["Model", Floats]]:
    resampled = curves._stability()
    models, probability, _ = resampled.totals(curves._lengths(None))
    count = int(np.count_nonzero(probability > _PLOTTED_PROBABILITY))
    title = f"Models with π*(α) above {_PLOTTED_PROBABILITY:.0%}"
    if count == 0:
        count, title = 5, f"Top models (no π*(α) is above {_PLOTTED_PROBABILITY:.0%})"
    is_model = (resampled.segments.models.terms[:, None] == models[:count]).all(axis=2)
    shares = resampled.shares(is_model, lambdas).T
    return title, dict(zip(curves._names(models[:count]), shares, strict=True))

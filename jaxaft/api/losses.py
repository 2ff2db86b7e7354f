"""What `loss=` and `dist=` ask to be fitted, and whether the data allow it."""

from dataclasses import replace
from typing import Any

from jaxaft import core, messages
from jaxaft.core.likelihood import Sampling
from jaxaft.design import Design, Options, Surv, Tabular, build_design
from jaxaft.design.distributions import check_scale, find_distribution
from jaxaft.errors import NotPositiveError
from jaxaft.estimators.distribution_free import refuse_logarithm
from jaxaft.estimators.moments import check_moment
from jaxaft.selection.planning import LOSSES


def read_loss(
    loss: str, dist: Any, formula: str | Surv, data: Tabular, options: Options
) -> tuple[Design, tuple[core.Distribution, ...], float | None]:
    """The design; a likelihood's distributions; and for least squares, any order of bias."""
    if loss not in LOSSES:
        raise ValueError(f"Unknown loss {loss!r}. {messages.suggestion(str(loss), LOSSES)}")
    if loss != "likelihood":
        return _read_least_squares(loss, dist, formula, data, options)
    dists = tuple(map(find_distribution, dist if isinstance(dist, list | tuple) else [dist]))
    if len({family.name for family in dists}) < max(len(dists), 1):
        raise ValueError("dist= takes one distribution, or a list of them with different names.")
    design = build_design(formula, data, options)
    for family in dists:
        check_scale(family, design.spec)
        check_moment(family, design.spec)
    return design, dists, None


def _read_least_squares(
    loss: str, dist: Any, formula: str | Surv, data: Tabular, options: Options
) -> tuple[Design, tuple[()], float | None]:
    sampling, is_linear = options.sampling, loss == "linear"
    if dist != "weibull" or options.population is not None:
        raise ValueError(f"loss={loss!r} has no likelihood. Leave out dist= and population=.")
    if sampling is not None and (is_linear or not isinstance(sampling, Sampling)):
        raise ValueError(
            "Least squares is free of a sampling bias only on the log scale, and only if the "
            "weight is a power of the time. Use loss='least_squares' then, or leave out loss=."
        )
    try:
        design = build_design(formula, data, replace(options, sampling=None, is_time=not is_linear))
    except NotPositiveError as error:
        error.add_note("To model the response as it is, not its logarithm, use loss='linear'.")
        raise
    if not is_linear:
        refuse_logarithm(design.spec)
    if not design.times.exact.all():
        raise ValueError(
            f"The time is censored in {design.frame.where(~design.times.exact)}, and least squares "
            "is not valid under censoring. Leave out loss=; for a prevalent cohort, add "
            "sampling=jaxaft.LengthBiased()."
        )
    if design.spec.scale or design.spec.fixed_scale:
        raise ValueError(
            f"loss={loss!r} has one free scale, so it takes neither strata() nor scale=."
        )
    return design, (), None if isinstance(sampling, core.CurrentDuration | None) else sampling.order

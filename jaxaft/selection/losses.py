"""What `loss=` and `dist=` ask to be fitted, and whether the data allow it."""

from dataclasses import replace
from typing import Any

from jaxaft import core
from jaxaft.core.sampling import Sampling
from jaxaft.design import (
    Data,
    Design,
    Options,
    Surv,
    build_design,
    check_scale,
    find_distribution,
    messages,
)
from jaxaft.regression.moments import check_moment
from jaxaft.size_bias.entry import check_design

_LOSSES = "likelihood", "least_squares"


def read_loss(
    loss: str, dist: Any, formula: str | Surv, data: Data, options: Options
) -> tuple[Design, core.Distribution | None, float | None]:
    """The design; the distribution of a likelihood; and for least squares, any order of bias."""
    if loss not in _LOSSES:
        raise ValueError(f"Unknown loss {loss!r}. {messages.suggestion(str(loss), _LOSSES)}")
    if loss == "likelihood":
        distribution, design = find_distribution(dist), build_design(formula, data, options)
        check_scale(distribution, design.spec)
        check_moment(distribution, design.spec)
        return design, distribution, None
    sampling = options.sampling
    if dist != "weibull" or options.population is not None:
        raise ValueError(f"loss={loss!r} has no likelihood. Leave out dist= and population=.")
    if not (sampling is None or isinstance(sampling, Sampling)):
        raise ValueError(
            "Least squares is valid only if the sampling weight is a power of the time. For a "
            "weight function, leave out loss=."
        )
    design = build_design(formula, data, replace(options, sampling=None))
    if not design.times.exact.all():
        raise ValueError(
            f"The time is censored in {design.frame.where(~design.times.exact)}, and least squares "
            "is not valid under censoring. Leave out loss=; for a prevalent cohort, add "
            "sampling=jaxaft.LengthBiased()."
        )
    check_design(design, "least_squares")
    order = None if isinstance(sampling, core.CurrentDuration | None) else sampling.order
    # Entry times would have the lognormal's solver condition on them.
    arrays = design.arrays._replace(times=design.times._replace(entry=None))
    return replace(design, arrays=arrays), None, order

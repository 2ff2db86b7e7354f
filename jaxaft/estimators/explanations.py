"""Puts a fit's status into words, with the rows concerned and the remedy."""

from collections.abc import Collection

import numpy as np

from jaxaft import core, messages
from jaxaft.arrays import Flags
from jaxaft.core import Status
from jaxaft.design import Design
from jaxaft.design.distributions import is_built_in


def describe_boundary(dist: core.Distribution, loglik: float, boundary: float) -> str:
    if boundary == np.inf:
        where = (
            "has no bound where sigma goes to 0 in some rows, whose events are then fitted exactly"
        )
    else:
        shapes = " or ".join(shape.title for shape in dist.parameters)
        place = f"the {shapes} ends its range" if shapes else "sigma goes to 0 or infinity"
        where = f"is higher by {boundary - loglik:.3g} at a boundary, where {place}"
    return (
        f"This is the best interior maximum. The log-likelihood {where}. A boundary has no "
        "ordinary estimate, so the data are few for this model: read its intervals with care."
    )


def describe_aliased(names: Collection[str]) -> str:
    return (
        f"Aliased, and so NaN: {messages.listing(names, most=20)}. An aliased column is constant "
        "or a combination of earlier ones, and can be left out with no other change."
    )


def describe_separated(design: Design, separated: Flags) -> str:
    left = separated & design.times.has_event
    sides = (
        ("there are no events {}, so the fitted times there are infinite", separated & ~left),
        ("every time is left-censored {}, so the fitted times there are 0", left),
    )
    text = "; ".join(words.format(design.describe(rows)) for words, rows in sides if rows.any())
    return text[0].upper() + text[1:]


def explain_failure(design: Design, dist: core.Distribution, estimate: core.Estimate) -> str:
    x_scale, drift = design.data.x_scale, np.asarray(estimate.drift.log_scale)
    remedy = (
        "Use fewer terms. If the scale is known from other data, fix it there, as with scale=1 "
        "or dist='exponential'; the results then rest on that value."
    )
    place = ""
    if x_scale is not None:
        remedy = "Merge levels, or give the scale fewer terms."
        by_row = x_scale @ drift
        drift = by_row[np.abs(by_row).argmax()]
        moving = by_row * np.sign(drift) > abs(drift) / 2
        place = f" {design.describe(moving)}" if 0 < moving.mean() < 1 else ""
    if estimate.status == Status.NOT_CONVERGED:
        suspects = "the data for errors and for nearly duplicated columns"
        suspects += messages.when(x_scale is not None, ", or give the scale fewer terms")
        if not is_built_in(dist):
            suspects = (
                f"that the functions of {dist.name!r} and their first two derivatives are finite "
                f"at every z, far into both tails. Then check {suspects}"
            )
        steps = messages.count(int(estimate.iterations), "iteration")
        return f"The {dist.name} fit did not converge in {steps}. Check {suspects}."
    if estimate.status == Status.UNBOUNDED:
        cause = f"the model can fit the event times exactly, so the scale goes to 0{place}"
    elif unbounded := [shape.name for shape in dist.parameters if shape.bounds is None]:
        shapes = " or ".join(unbounded)
        cause = f"the likelihood rises or stays level as the scale or {shapes} runs off"
        remedy = "Give the shapes ranges with bounds=, or hold one with fixed=."
    elif not drift > 0 and design.spec.sampling == "current_duration":
        cause = (
            f"the durations look uniform, as if every spell had the same length, so the scale "
            f"goes to 0{place}"
        )
    elif drift < 0 and design.times.upper is None:
        cause = (
            f"the model can put its times beyond every censored one, so the scale goes to 0{place}"
        )
    elif drift < 0:
        cause = f"the model can put the time inside every interval, so the scale goes to 0{place}"
    elif drift > 0 and design.spec.sampling:
        cause = f"the scale goes to infinity{place}"
        remedy = "The times vary more than a biased sample of this distribution can. Try another."
    elif drift > 0:
        cause = f"the scale goes to infinity{place}, since events grow no more likely with time"
    else:
        cause = "the times do not determine the scale, as when all rows are inspected at one time"
    return f"There is no finite estimate: {cause}. {remedy}"


def explain_lost_columns(design: Design, names: Collection[str]) -> str:
    where = "leave the sampled range" if design.spec.sampling else "fall before the entry times"
    return (
        f"There is no finite estimate for {messages.listing(names, most=20)}: the likelihood "
        f"rises for ever as the fitted times {where}. Use fewer terms, or dist='weibull'."
    )


def describe_shape_limit(shape: core.Parameter, value: float) -> str:
    return (
        f"The {shape.title} is at the end of its range, {value:.3g}, and the standard errors "
        "treat it as fixed there. The likelihood is flat or still rising, so the data do not "
        "settle the distribution: see whether your conclusions hold under others too."
    )

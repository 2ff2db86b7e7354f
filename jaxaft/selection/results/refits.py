"""Fits chosen models again in batches, for their coefficients and their held-out likelihood."""

from collections.abc import Callable

import numpy as np

from jaxaft import batching, messages
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.errors import FitWarning
from jaxaft.estimators.refitting import Refits, Refitter
from jaxaft.resampling import Bootstrap, Refit, bootstrap, in_resamples
from jaxaft.selection.models import Models
from jaxaft.selection.planning import Plan

_Finish = Callable[[Refitter, Refits, Flags, Integers, Floats], Floats]
"""Gives results from one family's fits, their masks, their replicates and the group's weights."""


def _refitters(plan: Plan) -> list[Refitter]:
    return [Refitter(*plan.reduced(dist), dist, plan.spec.rows) for dist in plan.families]


def on_the_data(plan: Plan, flags: Flags) -> list[tuple[Integers, Refits]]:
    """By family: the places of its models among the flags, and their fits."""
    (masks, families), weights = plan.split(flags), plan.rows.pooled.weights[None]

    def job(family: int, refitter: Refitter) -> batching.Job[tuple[Integers, Refits]]:
        own = np.flatnonzero(families == family)
        fits = yield from refitter.fit(weights, np.zeros(len(own), np.intp), masks[own])
        return own, fits

    with batching.own_settings():
        refitters = enumerate(_refitters(plan))
        return batching.run_jobs(job(*pair) for pair in refitters if pair[0] in families)


def _each_in_its_own(
    plan: Plan, models: Models, finish: _Finish, width: int, *, holds_out: bool = False
) -> Refit:
    """Fits each model in its own replicate. They come by replicate, and so do the results."""
    refitters, resamples, rows = _refitters(plan), plan.resamples, plan.spec.rows

    def run(first: int, weights: Floats) -> batching.Job[Floats]:
        ends = np.searchsorted(models.replicate, [first, first + len(weights)])
        own = models.take(np.arange(*ends))
        (masks, families), places = plan.split(own.terms), own.replicate - first
        results, held_out = np.full((len(places), width), np.nan), None
        if holds_out:
            held_out = np.hstack([resamples.left_out(weights), weights[:, rows:]])
        for family in np.unique(families):
            lanes, refitter = families == family, refitters[family]
            fits = yield from refitter.fit(weights, places[lanes], masks[lanes], held_out)
            scored = weights if held_out is None else held_out
            results[lanes] = finish(refitter, fits, masks[lanes], places[lanes], scored)
        return results

    return Refit(run, min(refitter.layout.call for refitter in refitters))


def losses(plan: Plan, models: Models) -> Floats:
    refit = _each_in_its_own(plan, models, lambda _, fits, *rest: fits.loss[:, None], 1)
    return in_resamples(refit, plan.resamples, None)[:, 0]


def coefficient_draws(plan: Plan, chosen: Models) -> Bootstrap:
    columns = list(plan.spec.columns)

    def coefficients(
        refitter: Refitter, fits: Refits, masks: Flags, places: Integers, weights: Floats
    ) -> Floats:
        return refitter.draws(fits, weights[places], masks)[:, : len(columns)]

    refit = _each_in_its_own(plan, chosen, coefficients, len(columns))
    return bootstrap(refit, plan.resamples, columns, None, numbers=chosen.replicate)


def held_out_logliks(plan: Plan, segments: Models) -> Floats:
    """Per unit left out; NaN throughout a replicate that leaves none out or has a failed fit."""
    if plan.scheme.kind == "exponential":
        raise ValueError(
            "Exponential weights leave no row out. Use resample='cases' or 'subsample'."
        )

    def per_unit(
        refitter: Refitter, fits: Refits, masks: Flags, places: Integers, held_out: Floats
    ) -> Floats:
        totals = held_out[:, : plan.spec.rows].sum(axis=1)[places]
        return (fits.held_out / np.where(totals > 0, totals, np.nan))[:, None]

    refit = _each_in_its_own(plan, segments, per_unit, 1, holds_out=True)
    scores = in_resamples(refit, plan.resamples, None)[:, 0]
    failed = np.unique(segments.replicate[~np.isfinite(scores)])
    if len(failed) == len(np.unique(segments.replicate)):
        raise ValueError("No resample leaves a row out, or none has a finite score on those rows.")
    if len(failed):
        messages.warn(
            f"{messages.count(len(failed), 'resample')} left no row out, or had no finite score on "
            "those rows at some lambda. They are not in the out-of-bag curve.",
            FitWarning,
        )
    return np.where(np.isin(segments.replicate, failed), np.nan, scores)

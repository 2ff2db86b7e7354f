"""Refuses requests that make no sense, or that could not finish."""

from jaxaft import messages
from jaxaft.design import Specification
from jaxaft.selection.planning.plan import Plan

_MAX_SATURATED_CANDIDATES = 2**20
_REMEDY = "Narrow the candidates with max_terms= or keep=."


def check_terms(spec: Specification) -> None:
    if not spec.has_intercept:
        raise ValueError("Every candidate has an intercept. Remove the '0 +' or '- 1'.")
    if not spec.terms:
        raise ValueError("The formula has no terms to choose among. jaxaft.fit fits one model.")


def check_size(plan: Plan) -> None:
    times, data_sets = plan.rows.times, 1 + plan.replicates
    events = int(times.bounds_location_above.sum())
    for family, candidates in enumerate(plan.candidates()):
        limit = plan.most_fits(plan.families[family])
        if plan.strategy(family) != "pruned" and candidates.count * data_sets > limit:
            raise ValueError(
                f"An exhaustive search of {candidates.count:,} models in "
                f"{messages.count(data_sets, 'data set')} is past the limit of {limit:,} fits. "
                f"Use search='pruned'. {_REMEDY}"
            )
        columns = candidates.most_columns
        if columns > events and candidates.count > _MAX_SATURATED_CANDIDATES:
            raise ValueError(
                f"The largest candidate has {columns} columns, but the data have only "
                f"{messages.count(events, 'event')}, too few to rule out any of the "
                f"{candidates.count:,} models. {_REMEDY}"
            )

"""Tests between nested models."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.linalg import matrix_rank

from jaxaft import core, messages
from jaxaft.arrays import Floats
from jaxaft.core.likelihood import WeightTable
from jaxaft.design import Design, distributions
from jaxaft.errors import FitWarning
from jaxaft.estimators import Likelihood, Model
from jaxaft.probability import chi_squared_p

# Columns of length 1 are spanned by others if those leave no entry larger than this.
_SPANNED = 1e-7
# A smaller model may beat a larger by this much through rounding alone.
_SAME_LOGLIK = 1e-6
# A correlation matrix with a smaller singular value is singular.
_SINGULAR = 1e-10


class Maximum(NamedTuple):
    """A fit by maximum likelihood, with all that it takes to fit it again."""

    estimator: Likelihood
    model: Model
    design: Design
    loglik: float


class LikelihoodRatio(NamedTuple):
    """Twice the gain in log-likelihood, its degrees of freedom, and the χ² p-value."""

    statistic: float
    df: int
    p: float


def compare_nested(first: Maximum, second: Maximum) -> LikelihoodRatio:
    small, large = sorted([first, second], key=lambda fit: fit.model.df)
    for fit in (small, large):
        require_likelihood(fit.model, "drop1(test='wald') on the larger fit")
    a, b = small.design, large.design
    observed = [jax.tree.leaves((own.times._replace(sampling=None), own.weights)) for own in (a, b)]
    if len(observed[0]) != len(observed[1]) or not all(map(np.array_equal, *observed)):
        raise ValueError(
            f"The fits are not on the same times and weights ({a.spec.rows:,} and {b.spec.rows:,} "
            "rows). If missing values dropped other rows, remove those from the data first."
        )
    if not _is_sampled_alike(a, b):
        raise ValueError("The fits differ in sampling= or population=, so neither is in the other.")
    if reason := _why_not_nested(small, large):
        raise ValueError(f"The models are not nested: {reason}. Compare their AIC instead.")
    if large.loglik < small.loglik - _SAME_LOGLIK:
        raise ValueError(
            "The larger model has the lower likelihood, so it stopped at a local maximum and the "
            "test would mean nothing."
        )
    return _chi_squared(2 * (large.loglik - small.loglik), large.model.df - small.model.df)


def require_likelihood(model: Model, instead: str) -> None:
    if model.spec.has_design_effect:
        raise ValueError(
            f"Likelihood ratios do not hold under clusters or sampling weights. Use {instead}."
        )


def drop_each_term(fit: Maximum) -> pd.DataFrame:
    model, rows = fit.model, []
    require_likelihood(model, "drop1(test='wald')")
    held = sum(i < len(model.spec.columns) for i in (*model.lacking.aliased, *model.fixed))
    for columns in _drops(model):
        smaller = fit.estimator.holding(dict.fromkeys(columns, 0.0))
        without = smaller.maximise(fit.design)[0].estimate
        df, loglik = int(without.aliased.sum()) - held, float(without.loglik)
        gain = fit.loglik - loglik
        test = _chi_squared(2 * gain if gain > -_SAME_LOGLIK else np.nan, df)
        rows.append([*test, loglik, 2 * (model.df - df - loglik)])
    table = _by_term(model, rows, "loglik", "aic")
    if len(failed := table.index[table["statistic"].isna()]):
        messages.warn(
            f"There is no test for {messages.listing(failed)}: without it the fit fails, or passes "
            "this model's local maximum.",
            FitWarning,
        )
    return table


def wald_each_term(model: Model) -> pd.DataFrame:
    values, covariance = model.reported
    rows = []
    for columns in _drops(model):
        columns = [c for c in columns if c not in model.lacking.aliased]
        se = np.sqrt(np.diag(covariance)[columns])
        z = values[columns] / se
        correlation = covariance[np.ix_(columns, columns)] / np.outer(se, se)
        # Fewer clusters than columns leave the covariance singular.
        is_testable = np.isfinite(z).all() and matrix_rank(correlation, _SINGULAR) == len(z)
        statistic = z @ np.linalg.solve(correlation, z) if is_testable else np.nan
        rows.append(_chi_squared(float(statistic), len(columns)))
    return _by_term(model, rows)


def _drops(model: Model) -> list[list[int]]:
    """The columns of each term and of the interactions that hold it, but for any that are fixed."""
    terms = model.spec.terms
    return [
        [c for b in terms if a.factors <= b.factors for c in b.columns if c not in model.fixed]
        for a in terms
    ]


def _by_term(model: Model, rows: list[Any], *more: str) -> pd.DataFrame:
    index = pd.Index([term.name for term in model.spec.terms], name="term")
    return pd.DataFrame(rows, index, [*LikelihoodRatio._fields, *more])


def _chi_squared(statistic: float, df: int) -> LikelihoodRatio:
    statistic = float(np.maximum(statistic, 0))
    return LikelihoodRatio(statistic, df, chi_squared_p(statistic, df))


def _is_sampled_alike(a: Design, b: Design) -> bool:
    def traits(design: Design) -> list[Any]:
        spec, table = design.spec, design.times.sampling
        at_time = table.at_time if isinstance(table, WeightTable) else None
        return [spec.sampling, spec.order, design.pooled.weights, at_time]

    return all(map(np.array_equal, traits(a), traits(b)))


def _why_not_nested(small: Maximum, large: Maximum) -> str | None:
    (a, a_fixed), (b, b_fixed) = (fit.estimator.reduce(fit.design) for fit in (small, large))
    inner, outer = small.model.dist, large.model.dist
    is_case = distributions.is_built_in(inner) and inner.name in outer.contains
    # Where a gamma's scale varies its Q does too, and the generalised gamma has one Q.
    is_case &= not (inner.uses_scale and a.x_scale is not None)
    if not (is_case or _is_same(inner, outer)):
        return f"{inner.name!r} is not a case of {outer.name!r}"
    if small.model.df == large.model.df:
        return "they have the same number of parameters"
    shift = np.zeros(len(a.x)) + a.offset_or_zero - b.offset_or_zero
    if not _spans(b.x, np.column_stack([a.x, shift])):
        return "the larger one lacks a term or an offset of the smaller"
    scales = [fit.model.designs(rows)[1][0] for fit, rows in ((large, b), (small, a))]
    if large.model.fixed_scale not in (None, small.model.fixed_scale) or not _spans(*scales):
        return "the larger one's scale cannot take the form of the smaller's"
    if any(position >= b.x.shape[1] for position in large.model.fixed):
        is_alike = not is_case and np.array_equal(scales[0], scales[1])
        if not (is_alike and (np.isnan(b_fixed) | (a_fixed == b_fixed)).all()):
            return "the larger one fixes a scale or shape that the smaller does not"
    return None


def _is_same(a: core.Distribution, b: core.Distribution) -> bool:
    """Whatever they are called."""
    first, second = map(distributions.identity, (a, b))
    return first == second or first[1:] == second[1:] != ()


def _spans(basis: Floats, columns: Floats) -> bool:
    basis, columns = (m / np.maximum(np.abs(m).max(axis=0), 1e-300) for m in (basis, columns))
    return bool(np.abs(columns - basis @ np.linalg.lstsq(basis, columns)[0]).max() < _SPANNED)

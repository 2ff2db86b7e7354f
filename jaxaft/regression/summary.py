"""A fit's tables, for a terminal and for a notebook."""

import html
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from jaxaft import core
from jaxaft.design import INTERCEPT, messages
from jaxaft.regression.model import Floats, Model

SELECTED = (
    "The terms were chosen on these same data. The intervals and p-values ignore the selection, so "
    "they overstate the certainty."
)


def check_level(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level= lies between 0 and 1, such as 0.95, not {level!r}.")
    return level


def normal_margin(level: float) -> float:
    """The half-width of an interval, in standard errors."""
    return NormalDist().inv_cdf((1 + check_level(level)) / 2)


@np.errstate(over="ignore", invalid="ignore")
def _exponentiated(values: Floats, margins: Floats) -> Floats:
    """Three rows: the exponentials of the values, and their lower and upper limits."""
    return np.exp([values, values - margins, values + margins])


def ratio_table(
    coef: pd.Series, se: pd.Series, margin: float, statistic: str, cdf: Callable[[Any], Any]
) -> pd.DataFrame:
    """Tests, and time ratios with limits at `margin` standard errors."""
    table = {"coef": coef, "se": se, statistic: coef / se, "p": 2 * cdf(-(coef / se).abs())}
    # The intercept's exponential is a time, not a ratio.
    ratios = _exponentiated(np.where(coef.index == INTERCEPT, np.nan, coef), margin * se.to_numpy())
    return pd.DataFrame(table | dict(zip(("time_ratio", "lower", "upper"), ratios, strict=True)))


def _normal_cdf(z: pd.Series) -> pd.Series:
    # Importing SciPy's would take a fifth of a first fit's time.
    return z.map(lambda value: math.erfc(-value / math.sqrt(2)) / 2)


def coefficient_table(model: Model, level: float) -> pd.DataFrame:
    (values, covariance), count, margin = model.reported, model.columns, normal_margin(level)
    names, coef, se = model.names[:count], values[:count], np.sqrt(np.diag(covariance))[:count]
    table = ratio_table(pd.Series(coef, names), pd.Series(se, names), margin, "z", _normal_cdf)
    if isinstance(model.dist, core.Weibull) and not model.spec.scale:
        # The log hazard ratio is −β/σ, so its error depends on that of log σ too.
        shape, finite = np.exp(-values[count]), model.values[:count]
        variance = (
            se**2 - 2 * finite * covariance[count, :count] + finite**2 * covariance[count, count]
        )
        slope = np.where(names == INTERCEPT, np.nan, coef)
        ratios = _exponentiated(-shape * slope, margin * shape * np.sqrt(variance))
        table[["hazard_ratio", "hazard_lower", "hazard_upper"]] = ratios.T
    return table


def distribution_table(model: Model, level: float) -> pd.DataFrame:
    """σ or its coefficients, the usual shape of a Weibull or a gamma, and Q."""
    values, covariance = model.reported
    se, rows = np.sqrt(np.diag(covariance)), {}

    def add_plain(name: str, position: int) -> None:
        value, margin = values[position], normal_margin(level) * se[position]
        rows[name] = value, se[position], value - margin, value + margin

    scales, strata = range(len(values))[model.scale_part], model.spec.strata
    powers = {"scale σ": 1}
    if type(model.dist) is core.Weibull:
        powers["Weibull shape 1/σ"] = -1
    elif isinstance(model.dist, core.Gamma):
        powers["gamma shape 1/σ²"] = -2
    if model.spec.scale_formula:
        for position in scales:
            add_plain(model.names[position], position)
    else:
        places = [""] if strata is None else [f", {strata.name}={level}" for level in strata]
        for name, power in powers.items():
            for position, place in zip(scales, places, strict=True):
                error = np.nan if model.fixed_scale else abs(power) * se[position]
                value, *limits = _exponentiated(
                    power * values[position], normal_margin(level) * np.asarray(error)
                )
                rows[name + place + " (fixed)" * bool(model.fixed_scale)] = (
                    value,
                    value * error,
                    *limits,
                )
    if model.dist.shape_limit is not None:
        add_plain("shape Q", -1)
    return pd.DataFrame(list(rows.values()), list(rows), ["estimate", "se", "lower", "upper"])


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Print it, or take its tables.

    Attributes
    ----------
    table : DataFrame
        coef, se, z (or t), p, and time_ratio with its lower and upper. A Weibull or exponential
        model with one scale also has hazard_ratio, hazard_lower and hazard_upper.
    distribution : DataFrame
        The scale and any shape: estimate, se, lower and upper.
    """

    heading: tuple[str, ...]
    table: pd.DataFrame
    distribution: pd.DataFrame
    level: float
    footing: tuple[str, ...]

    def __repr__(self) -> str:
        tables = [
            messages.align([["", *shown.columns], *map(list, shown.itertuples())])
            for shown in self._shown()
        ]
        blocks = map(messages.wrap, self.heading), *tables, map(messages.wrap, self.footing)
        return "\n\n".join("\n".join(block) for block in blocks)

    def _repr_html_(self) -> str:
        heading, footing = (
            f"<p>{'<br>'.join(map(html.escape, lines))}</p>"
            for lines in (self.heading, self.footing)
        )
        # The classes keep a notebook's MathJax off names that hold a dollar sign.
        content = heading + "".join(shown.to_html(border=0) for shown in self._shown()) + footing
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'

    def _shown(self) -> list[pd.DataFrame]:
        table, limits = self.table, [f"{end} {100 * self.level:g}%" for end in ("lower", "upper")]
        # A ratio near 1, as for a column in small units, needs more digits to say anything.
        with np.errstate(divide="ignore"):
            digits = np.clip(1 - np.floor(np.log10(table["se"].fillna(1))), 3, 12).astype(int) + 1

        def ratios(name: str, *columns: str) -> dict[str, list[str]]:
            return {
                label: [f"{value:#.{n}g}" for value, n in zip(table[column], digits, strict=True)]
                for label, column in zip([name, *limits], columns, strict=True)
            }

        main = pd.DataFrame(
            {
                "coef": table["coef"].map("{:#.4g}".format).replace("nan", "NaN"),
                "se": table["se"].map("{:#.4g}".format),
                table.columns[2]: table.iloc[:, 2].map("{:.2f}".format),
                "p": table["p"].map(lambda p: "<0.0001" if p < 1e-4 else f"{p:.4f}"),
                **ratios("time ratio", "time_ratio", "lower", "upper"),
            }
        )
        shown = [main]
        if "hazard_ratio" in table and table["hazard_ratio"].notna().any():
            hazards = ratios("hazard ratio", "hazard_ratio", "hazard_lower", "hazard_upper")
            shown.append(pd.DataFrame(hazards, table.index)[table["hazard_ratio"].notna()])
        shown.append(
            self.distribution.map("{:#.4g}".format).set_axis(["estimate", "se", *limits], axis=1)
        )
        return [part.replace("nan", "") for part in shown]

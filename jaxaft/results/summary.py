"""A fit's tables, for a terminal and for a notebook."""

import html
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxaft import core, messages, probability
from jaxaft.arrays import Floats
from jaxaft.core.likelihood import LOG_SCALE
from jaxaft.design import INTERCEPT
from jaxaft.estimators import Model
from jaxaft.results.quantile_ratios import shared_columns, without_one_ratio

# With fewer, the normal quantile is a tenth short of Student's, on top of the sandwich's bias.
_FEW_CLUSTERS = 15
_RATIOS = "time_ratio", "lower", "upper"
_HAZARDS = "hazard_ratio", "hazard_lower", "hazard_upper"
# A terminal may have no Greek. A user's own name can follow these, and stays as it is.
_GREEK = re.compile(r"^(scale |\w+ shape 1/)σ(²?)")


@np.errstate(over="ignore", invalid="ignore")
def _exponentiated(values: Floats, margins: Floats) -> Floats:
    """Three rows: the exponentials of the values, and their lower and upper limits."""
    return np.exp([values, values - margins, values + margins])


@np.errstate(divide="ignore", invalid="ignore")
def coefficient_table(model: Model, level: float) -> pd.DataFrame:
    """Wald tests, time ratios, and under proportional hazards those ratios too."""
    (values, covariance), count = model.reported, len(model.spec.columns)
    names, coef, se = model.names[:count], values[:count], _standard_errors(model)[:count]
    statistic = "z" if model.df_resid == math.inf else "t"
    margin = probability.margin(level, model.df_resid)
    p = probability.two_sided_p(coef / se, model.df_resid)
    table = {"coef": coef, "se": se, statistic: coef / se, "p": p}
    # The intercept's exponential is a time, not a ratio.
    slopes = np.where(names == INTERCEPT, np.nan, coef)
    slopes[without_one_ratio(model.spec)] = np.nan
    table |= dict(zip(_RATIOS, _exponentiated(slopes, margin * se), strict=True))
    if isinstance(model.dist, core.Weibull) and not model.spec.scale:
        # The log hazard ratio is −β/σ, so its error depends on that of log σ too.
        shape, finite = np.exp(-values[count]), model.values[:count]
        by_scale, of_scale = covariance[count, :count], covariance[count, count]
        variance = se**2 - 2 * finite * by_scale + finite**2 * of_scale
        hazards = _exponentiated(-shape * slopes, margin * shape * np.sqrt(variance))
        table |= dict(zip(_HAZARDS, hazards, strict=True))
    return pd.DataFrame(np.column_stack(list(table.values())), names, list(table))


def distribution_table(model: Model, level: float) -> pd.DataFrame:
    """σ or its coefficients, any power of it that has a name, the shapes, and a typical time."""
    values, se, dist, rows = model.reported[0], _standard_errors(model), model.dist, {}
    margin, scales = probability.margin(level), range(len(values))[model.blocks[LOG_SCALE]]

    def add(name: str, position: int, power: int | None = None) -> None:
        """The value as it is, or a power of its exponential."""
        value, error = values[position], se[position]
        name += messages.when(position in model.fixed or position not in model.shown, " (fixed)")
        rows[name] = value, error, value - margin * error, value + margin * error
        if power is not None:
            value, *limits = _exponentiated(power * value, margin * abs(power) * error)
            rows[name] = value, value * abs(power) * error, *limits

    strata = model.spec.strata
    places = [""] if strata is None else [f", {strata.name}={level}" for level in strata]
    if model.spec.scale_formula:
        for position in scales:
            add(model.names[position], position)
    else:
        usual_shape = None if dist.fixed_scale else dist.usual_shape
        for name, power in filter(None, [("scale σ", 1), usual_shape]):
            for position, place in zip(scales, places, strict=True):
                add(name + place, position, power)
    for shape in dist.parameters:
        add(shape.title, model.blocks[shape.name].start)
    if model.spec.columns == (INTERCEPT,) and not model.spec.offset:
        add(f"{dist.typical_time}, exp(Intercept)", 0, 1)
    return pd.DataFrame(list(rows.values()), list(rows), ["estimate", "se", "lower", "upper"])


def model_remarks(model: Model, has_quantile_ratios: bool) -> Iterator[str]:
    spec = model.spec
    yield "A time ratio above 1 means a longer time to the event, per unit of the column."
    if fixed := messages.listing(model.names[list(model.fixed)], most=20):
        yield f"Fixed, and so not estimated: {fixed}."
    if spec.robust:
        yield f"The standard errors are {messages.when(spec.clusters, 'cluster-')}robust."
    if shared := [spec.names.decode(name) for name in shared_columns(spec)]:
        yield (
            f"The scale depends on {messages.join(shared)} too, so the time ratio differs by "
            "quantile. Those ratios hold the other columns at their median or lowest level."
            if has_quantile_ratios
            else f"The scale depends on {messages.join(shared)} too, so there is no one time "
            "ratio. Compare predict_quantile between two rows."
        )
    if spec.clusters and spec.clusters < _FEW_CLUSTERS:
        yield f"With only {spec.clusters} clusters, robust errors are often too small."
    if spec.has_design_effect:
        yield (
            "This AIC and BIC take the rows for independent. To choose a model, use select or "
            "compare_distributions, which allow for the design."
        )


def _standard_errors(model: Model) -> Floats:
    """NaN for what is fixed, which has no test."""
    se = np.full(len(model.values), np.nan)
    se[model.shown] = np.sqrt(np.diag(model.reported[1]))[model.shown]
    se[list(model.fixed)] = np.nan
    return se


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Print it, or take its tables.

    Attributes
    ----------
    table : DataFrame
        coef, se, z (or t), p, and time_ratio with its lower and upper. A Weibull or exponential
        model with one scale also has hazard_ratio, hazard_lower and hazard_upper.
    distribution : DataFrame
        The scale and any shapes, and with no terms exp(Intercept): estimate, se, lower and upper.
    quantile_ratios : DataFrame or None
        For the columns that are in the scale too, whose time_ratio in `table` is NaN: time_ratio,
        lower and upper, by comparison and quantile.
    """

    heading: tuple[str, ...]
    table: pd.DataFrame
    distribution: pd.DataFrame
    level: float
    footing: tuple[str, ...]
    quantile_ratios: pd.DataFrame | None = None

    def __repr__(self) -> str:
        *ratios, others = self._shown()
        others = [[_GREEK.sub(_in_ascii, name), *cells] for name, *cells in others]
        tables = map(messages.align, [*ratios, others])
        blocks = map(messages.wrap, self.heading), *tables, map(messages.wrap, self.footing)
        return "\n\n".join("\n".join(block) for block in blocks)

    def _repr_html_(self) -> str:
        paragraphs = ("<br>".join(map(html.escape, own)) for own in (self.heading, self.footing))
        heading, footing = map("<p>{}</p>".format, paragraphs)
        frames = [
            pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], columns[1:])
            for columns, *rows in self._shown()
        ]
        # The classes keep a notebook's MathJax off names that hold a dollar sign.
        content = heading + "".join(frame.to_html(border=0) for frame in frames) + footing
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'

    def _shown(self) -> list[list[list[str]]]:
        """Tables of text, with their labels in the first row and column."""
        limits = [f"{end} {100 * self.level:g}%" for end in ("lower", "upper")]
        main = [["", *self.table.columns[:4], "time ratio", *limits]]
        hazards = [["", "hazard ratio", *limits]]
        rows = zip(self.table.index, self.table.to_numpy().tolist(), strict=True)
        for name, (coef, se, statistic, p, *ratios) in rows:
            # A ratio near 1, as for a column in small units, needs more digits to say anything.
            digits = 2 - math.floor(math.log10(max(se, 1e-11))) if se < 0.01 else 4
            shown = [_text(ratio, f"#.{digits}g") for ratio in ratios]
            test = _text(statistic, ".2f"), "<0.0001" if p < 1e-4 else _text(p, ".4f")
            main.append([name, _text(coef) or "NaN", _text(se), *test, *shown[:3]])
            if any(shown[3:4]):
                hazards.append([name, *shown[3:]])
        rows = zip(self.distribution.index, self.distribution.to_numpy().tolist(), strict=True)
        others = [["", "estimate", "se", *limits]]
        others += ([name, *map(_text, row)] for name, row in rows)
        by_quantile = [["", "quantile", "time ratio", *limits]]
        if self.quantile_ratios is not None:
            by_quantile += (
                [name, f"{quantile:g}", *map(_text, ratios)]
                for name, quantile, *ratios in self.quantile_ratios.reset_index().to_numpy()
            )
        return [main, *(table for table in (hazards, by_quantile) if len(table) > 1), others]


def _in_ascii(found: re.Match[str]) -> str:
    return f"{found[1]}sigma{'^2' if found[2] else ''}"


def _text(value: float, form: str = "#.4g") -> str:
    return "" if math.isnan(value) else format(value, form)

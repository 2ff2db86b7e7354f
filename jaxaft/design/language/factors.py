"""The functions that make factors. `state` holds what they took from the fitted data."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.design.language import values
from jaxaft.design.limits import MAX_COLUMNS

State = dict[str, Any]
# R's cut(x, 3) moves the outer breaks out by this share of the range.
_CUT_MARGIN = 0.001


@dataclass(frozen=True)
class Contrast:
    """One of formulaic's contrasts, by name, and the arguments that it was given."""

    name: str
    arguments: tuple[Any, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()

    def coding(self, levels: list[Any]) -> tuple[Floats, list[str]]:
        """A row for each level; and what follows the factor in each column's name."""
        # Formulaic takes a quarter of a second to import, and most formulas do without it.
        from formulaic.transforms import TRANSFORMS

        family, _, kind = self.name.partition(".")
        maker = getattr(TRANSFORMS[family], kind) if kind else TRANSFORMS[family]
        contrasts = maker(*self.arguments, **dict(self.options))
        form, names = contrasts.get_factor_format(levels), contrasts.get_coding_column_names(levels)
        matrix = contrasts.get_coding_matrix(levels).to_numpy(float)
        return matrix, [form.format(name="", field=name) for name in names]


class Contrasted(NamedTuple):
    """What C() gives: a factor that keeps all its levels, and how to code them."""

    factor: pd.Series
    contrast: Contrast | None
    spans_intercept: bool = True


def as_factor(x: Any) -> pd.Series:
    return x if values.is_factor(x) else pd.Series(pd.Categorical(values.column(x)))


def contrasted(
    data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True
) -> Contrasted:
    if isinstance(contrasts, list | tuple):
        contrasts = Contrast("contr.custom", (contrasts,))
    if not isinstance(contrasts, Contrast | None):
        raise TypeError("Its second argument is a contrast, such as contr.sum.")
    factor = without_unused(as_factor(data)) if levels is None else _in_levels(data, levels)
    return Contrasted(factor, contrasts, spans_intercept)


def without_unused(factor: pd.Series) -> pd.Series:
    coded: Any = factor.array
    counts = np.bincount(coded.codes.astype(np.intp) + 1, minlength=len(coded.categories) + 1)
    return factor if counts[1:].all() else factor.cat.remove_unused_categories()


def factor(
    x: Any, levels: Any = None, labels: Any = None, *, ordered: Any = None, state: State
) -> pd.Series:
    was_ordered = values.is_factor(x) and x.cat.ordered
    is_ordered = was_ordered if ordered is None else values.flag(ordered, "ordered")
    if levels is None and labels is None and not is_ordered:
        return as_factor(x).cat.as_unordered() if values.is_factor(x) else as_factor(x)
    if levels is None:
        # New data may lack some levels, which would shift the labels and the order.
        if "levels" not in state:
            state["levels"] = _levels_by_place(x, is_order_used=True)
        levels = state["levels"]
    result = _in_levels(x, levels)
    if labels is not None:
        if len(labels := values.vector(labels)) != len(result.cat.categories):
            raise ValueError(f"It has {len(labels)} labels for {messages.listing(levels)}.")
        merged, names = pd.factorize(values.as_text(values.array(labels)))
        result = _from_codes(merged[result.cat.codes], names)
    return result.cat.as_ordered() if is_ordered else result


def ordered(x: Any, levels: Any = None, labels: Any = None, *, state: State) -> pd.Series:
    return factor(x, levels, labels, ordered=True, state=state)


def relevel(x: Any, ref: Any, *, state: State) -> pd.Series:
    """As in R, a number is the level's place, and text is its label."""
    if not (values.is_factor(x) or values.is_text(values.array(x))):
        raise TypeError("It needs a factor, as in relevel(factor(x), ref='2').")
    if "reference" not in state:
        levels = _levels_by_place(x, not isinstance(ref, str))
        labels = values.as_text(values.array(levels)).tolist()
        if isinstance(ref, str) and ref not in labels:
            raise ValueError(f"{ref!r} is not a level. {messages.suggestion(ref, labels)}")
        place = labels.index(ref) + 1 if isinstance(ref, str) else ref
        state["reference"] = levels[values.whole_number(place, "ref", 1, len(levels)) - 1]
    x = as_factor(x)
    return x.cat.reorder_categories(sorted(x.cat.categories, key=lambda v: v != state["reference"]))


def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
    *,
    state: State,
) -> pd.Series:
    x, right = values.floats(values.column(x)), values.flag(right, "right")
    if len(edges := np.sort(values.floats(values.vector(breaks)))) == 1:
        if "breaks" not in state:
            count = values.whole_number(edges.item(), "number of intervals", 2, MAX_COLUMNS)
            state["breaks"] = _even_breaks(x[np.isfinite(x)], count)
        edges = np.array(state["breaks"])
    if not (np.diff(edges) > 0).all():
        raise ValueError(f"Its breaks, {messages.listing(edges)}, are not all different.")
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    if is_closed := values.flag(include_lowest, "include.lowest"):
        codes[x == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    if (outside := (codes < 0) | (codes > len(edges) - 2)).any():
        raise values.RowsError(
            f"The value is outside the breaks, {edges[0]:g} to {edges[-1]:g}, in {{rows}}. R would "
            "drop those rows. Widen the breaks, as with -Inf and Inf, or add include.lowest=TRUE.",
            outside,
        )
    if labels is False:
        return pd.Series(codes + 1)
    if labels is None:
        labels = _interval_names(edges, right, is_closed, dig_lab)
    bins = [*range(len(edges) - 1)]
    return factor(pd.Series(codes), bins, labels, ordered=ordered_result, state={})


def _even_breaks(x: Floats, count: int) -> list[float]:
    edges = np.linspace(x.min(), x.max(), count + 1)
    edges[[0, -1]] += np.array([-1, 1]) * _CUT_MARGIN * np.ptp(x)
    return edges.tolist()


def _interval_names(edges: NDArray, right: bool, is_closed: bool, digits: Any) -> list[str]:
    for shown in range(values.whole_number(digits, "dig.lab", 1, 17), 18):
        ends = [f"{edge:.{shown}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    opening, closing = ([bracket] * (len(ends) - 1) for bracket in ("(]" if right else "[)"))
    if is_closed:
        opening[0], closing[-1] = "[", "]"
    return [f"{a}{b},{c}{d}" for a, b, c, d in zip(opening, ends, ends[1:], closing, strict=False)]


def strata(*columns: Any) -> pd.Series:
    if len(columns) == 1:
        return as_factor(columns[0])
    # A boolean is written as 0 or 1.
    given = [values.array(values.column(column)) for column in columns]
    return as_factor(paste(*(pd.Series(a * 1 if a.dtype == bool else a) for a in given), sep=", "))


def interaction(*columns: Any, drop: Any = True, sep: str = ".") -> pd.Series:
    """The combinations that occur, the first column's levels changing fastest."""
    places = np.column_stack([as_factor(column).cat.codes for column in reversed(columns)])
    _, first, codes = np.unique(places, axis=0, return_index=True, return_inverse=True)
    names = paste(*(column.iloc[first] for column in columns), sep=sep)
    if names.duplicated().any():
        raise ValueError("Two combinations would have one name. Give another sep=.")
    return _from_codes(codes.ravel(), names.to_numpy())


def paste(*parts: Any, sep: str = " ") -> Any:
    def joined(*parts: Any) -> NDArray:
        return reduce(lambda a, b: a + sep + b, (values.as_text(values.array(p)) for p in parts))

    return values.row_by_row(joined, *parts)


def _levels_by_place(x: Any, is_order_used: bool) -> list[Any]:
    levels = without_unused(as_factor(x)).cat.categories.tolist()
    if is_order_used and not values.is_factor(x):
        values.check_order_is_plain(levels, "Give the levels, as in factor(x, levels=c(...)).")
    return levels


def _in_levels(x: Any, levels: Any) -> pd.Series:
    given, levels = values.array(values.column(x)), values.vector(levels)
    wanted = values.array(levels)
    if values.is_text(given) or values.is_text(wanted):
        given, wanted = values.as_text(given), values.as_text(wanted)
    elif bool in (given.dtype, wanted.dtype):
        given, wanted = given * 1, wanted * 1
    if len(set(levels)) < len(levels):
        raise ValueError("Its levels are not all different.")
    codes = pd.Index(wanted).get_indexer(pd.Index(given))
    if (outside := codes < 0).any():
        raise values.RowsError(
            f"The value is {messages.listing(pd.unique(given[outside]))} in {{rows}}, which is not "
            f"among the levels {messages.listing(levels, most=20)}.",
            outside,
        )
    return _from_codes(codes, levels)


def _from_codes(codes: Any, levels: Any) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels)))

"""From a frame and a formula to checked arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.core.likelihood import Data
from jaxaft.design.complete import complete_rows
from jaxaft.design.formula import ParsedFormula, parse
from jaxaft.design.frame import Frame
from jaxaft.design.names import Names
from jaxaft.design.options import Options, read_clusters, read_weights
from jaxaft.design.response import check_informative, read_numbers, read_times
from jaxaft.design.rows import Design
from jaxaft.design.sampling import with_sampling
from jaxaft.design.specification import Specification
from jaxaft.design.surv import Surv
from jaxaft.design.tables import Table, Tabular
from jaxaft.design.terms import Coding
from jaxaft.design.times import Times
from jaxaft.design.weighting import Weighting

_DEFAULTS = Options()


def build_design(formula: str | Surv, data: Tabular, options: Options = _DEFAULTS) -> Design:
    """Check the data and build the arrays. Incomplete rows are dropped once, with a warning."""
    if isinstance(formula, Surv):
        formula, data = formula.with_data(data)
    if not isinstance(formula, str):
        raise TypeError(
            "The formula comes first, as text such as 'Surv(time, status == 2) ~ age + sex', or "
            "as jaxaft.Surv(time, event) for plain arrays."
        )
    table = Table(data)
    if len(table.labels) == 0:
        raise ValueError("The data have no rows.")
    scale_formula = options.scale if isinstance(options.scale, str) else None
    parsed = parse(formula, scale_formula, tuple(table.names), options.reserved(table.names))
    options = _with_markers(options, parsed)
    given = {"weights": options.weights, "cluster": options.cluster}
    extras = {name: table.beside(own, name) for name, own in given.items() if own is not None}
    weighting = Weighting(np.ones(len(table.labels)), None)
    if "weights" in extras:
        weighting = Weighting.of(read_weights(*extras["weights"], table.labels), options)
    frame, complete, notes = complete_rows(parsed, table, dict(extras.values()), weighting)
    weights, cluster = weighting.of_rows(complete), None
    if "cluster" in extras:
        name, column = extras["cluster"]
        cluster = read_clusters(name, column[complete], frame.labels)

    times = (read_times if options.is_time else read_numbers)(parsed.response, frame)
    check_informative(times, parsed.response, frame)
    location, offset, scale, covariates = _code(parsed, frame)
    spec = Specification(
        formula=formula,
        response=parsed.response.text,
        names=parsed.names,
        location=location,
        offset=offset,
        scale=scale,
        scale_formula=scale_formula if scale else None,
        fixed_scale=None if options.scale is None or scale_formula else float(options.scale),
        ordered={
            name: values.categories.tolist()
            for name, values in frame.columns.items()
            if isinstance(values, pd.Categorical) and values.ordered
        },
        rows=frame.rows,
        counts=_count(times, weights if weighting.kind == "frequency" else None),
        weight_kind=weighting.kind,
        clusters=None if cluster is None else int(cluster.max()) + 1,
        robust=weighting.is_robust(options),
        notes=(*notes, *weighting.notes(complete), *_variable_notes(parsed.names)),
        cluster_column=parsed.cluster,
    )
    frame = _detached(frame, location, covariates.x)
    design = Design(spec, covariates._replace(y=times, weights=weights), cluster, complete, frame)
    return design if options.sampling is None else with_sampling(design, table, options)


def _with_markers(options: Options, parsed: ParsedFormula) -> Options:
    """With the formula's own cluster(). An option and a term may not both say one thing."""
    if parsed.strata and options.scale is not None:
        raise ValueError("strata() and scale= both set the scale. Use one of them.")
    if parsed.cluster is None:
        return options
    if not (options.cluster is None or str(options.cluster) == parsed.cluster):
        raise ValueError("cluster() and cluster= both name the clusters. Use one of them.")
    return replace(options, cluster=parsed.cluster)


def _code(parsed: ParsedFormula, frame: Frame) -> tuple[Coding, Coding | None, Coding | None, Data]:
    if not parsed.terms:
        raise ValueError("The formula has no terms and no intercept. Write '~ 1' for the latter.")
    location, x = Coding.learn(parsed.terms, frame)
    offset = scale = offsets = x_scale = None
    if parsed.offsets:
        formula = tuple((text,) for text in parsed.offsets)
        offset, offsets = Coding.learn(formula, frame, is_offset=True)
        if offset.levels or max(offset.widths) > 1:
            shown = messages.listing(offset.term_names)
            raise ValueError(f"An offset is one number for each row, but {shown} is not.")
        offsets = offsets.sum(axis=1)
    if parsed.scale_terms:
        scale, x_scale = Coding.learn(parsed.scale_terms, frame)
    return location, offset, scale, Data.of(x, None, offsets, x_scale)


def _variable_notes(names: Names) -> list[str]:
    shown = [
        f"{name} = {messages.listing(value if isinstance(value, tuple) else [value])}"
        for name, value in names.constants.items()
    ]
    return [f"From your program: {'; '.join(shown)}."] if shown else []


def _count(times: Times, frequencies: Floats | None) -> dict[str, float]:
    left = (times.lower == 0) & ~times.exact
    kinds: dict[str, Any] = {
        "exact": times.exact,
        "right": ~times.has_event,
        "left": left,
        "interval": times.has_event & ~times.exact & ~left,
        "delayed": np.zeros_like(left) if times.entry is None else times.entry > 0,
    }
    totals = {
        kind: float(np.count_nonzero(rows) if frequencies is None else frequencies[rows].sum())
        for kind, rows in kinds.items()
    }
    return {kind: int(total) if total.is_integer() else total for kind, total in totals.items()}


def _detached(frame: Frame, location: Coding, x: Floats) -> Frame:
    """Copy the columns, except those that the matrix holds already."""
    in_matrix = {
        name: x[:, term.columns[0]]
        for term in location.terms
        for name in term.factors
        if len(term.factors) == 1 and name in frame.columns and frame.columns[name].dtype == float
    }
    own = {
        name: in_matrix[name] if name in in_matrix else values.copy()
        for name, values in frame.columns.items()
    }
    return replace(frame, columns=own, source=None)

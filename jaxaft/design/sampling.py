"""Applies `sampling=` and `population=` to a design, and refuses data that they cannot describe."""

from dataclasses import replace
from functools import cache
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import batching, core, messages
from jaxaft.arrays import Flags, Floats
from jaxaft.core.likelihood import Data, Sampling, WeightTable
from jaxaft.design.frame import Frame
from jaxaft.design.options import Options, read_weights
from jaxaft.design.rows import Design
from jaxaft.design.specification import Specification
from jaxaft.design.tables import Table
from jaxaft.design.times import Times
from jaxaft.design.weight_table import Columns, tabulate
from jaxaft.errors import DataWarning

_Rows = tuple[Table, Flags]
_KEYS: dict[type, str] = {
    core.SizeBiased: "size_biased",
    core.LengthBiased: "length_biased",
    core.CurrentDuration: "current_duration",
}
PREVALENT_COHORT = (
    "If this is a prevalent cohort, use jaxaft.fit(..., sampling=jaxaft.LengthBiased())"
)


def sampling_of(spec: Specification) -> Sampling | None:
    """None for a weight function, whose table goes with the rows."""
    if spec.sampling == "size_biased":
        return core.SizeBiased(spec.order)  # type: ignore[arg-type]
    return next((kind() for kind, key in _KEYS.items() if key == spec.sampling), None)


def with_sampling(design: Design, table: Table, options: Options) -> Design:
    sampling, spec = options.sampling, design.spec
    check_response(design.times, design.frame, sampling)
    order = sampling.order if isinstance(sampling, Sampling) else None
    spec = replace(spec, sampling=_KEYS.get(type(sampling), "function"), order=order)
    sources, parts, counts = [(table, design.complete)], [design.data], None
    if options.population is not None:
        source, covariates, counts, notes = _read_population(spec, options)
        spec = replace(spec, population=int(counts.sum()), notes=(*spec.notes, *notes))
    if counts is not None or not isinstance(sampling, Sampling):
        coef, spread = _least_squares(design)
    if counts is not None:
        # A table is centred on its row's time, so a reference row is given a likely one.
        time = np.exp(np.clip(covariates.x @ coef + covariates.offset_or_zero, -300, 300))
        upper = None if design.times.upper is None else time
        stand_ins = Times(time, np.ones(len(time), bool), upper)
        parts.append(covariates._replace(y=stand_ins, weights=counts))
        sources.append(source)

    samplings = [sampling] * len(parts)
    if not isinstance(sampling, Sampling):
        samplings = _tabulate(sampling, sources, [part.y.lower for part in parts], spread)
        if (never := np.isneginf(samplings[0].at_time)).any():
            raise ValueError(
                f"The sampling weight w(t, x) is 0 in {design.frame.where(never)}, which could "
                "then never have been drawn. Check the function and its unit of time."
            )
    own, *reference = (
        part._replace(y=part.y._replace(sampling=own))
        for part, own in zip(parts, samplings, strict=True)
    )
    return replace(design, spec=spec, data=own, reference=reference[0] if reference else None)


def check_response(times: Times, frame: Frame, sampling: Any) -> None:
    where = frame.where
    if isinstance(sampling, core.LengthBiased):
        if (left := times.lower == 0).any():
            raise ValueError(
                f"The time is left-censored in {where(left)}, but a prevalent case is known to "
                "have lasted until its entry. Give the entry time as the lower bound."
            )
        return
    name = f"{type(sampling).__name__}()" if isinstance(sampling, Sampling) else "a weight function"
    if not times.exact.all():
        raise ValueError(
            f"The time is censored in {where(~times.exact)}, but {name} needs every time to be "
            f"exact. {PREVALENT_COHORT}, which allows for its censoring."
        )
    if times.entry is not None:
        raise ValueError(
            f"The response has entry times, which {name} has no use for. {PREVALENT_COHORT}, or "
            "leave out sampling= for delayed entry."
        )


def _read_population(
    spec: Specification, options: Options
) -> tuple[_Rows, Data, Floats, list[str]]:
    try:
        table = Table(options.population)
        covariates, complete = spec.read(table)
        counts = np.ones(len(complete))
        if options.population_counts is not None:
            name, column = table.beside(options.population_counts, "population_counts")
            counts = read_weights(name, column, table.labels)
    except (TypeError, ValueError) as error:
        raise type(error)(f"In population=: {error}") from None
    if (fractional := counts % 1 > 0).any():
        raise ValueError(
            f"population_counts= is not whole in {messages.rows(table.labels[fractional])}. It "
            "counts units, which says how well their shares are known. If the shares are exact, "
            "multiply them by the population's own size and round."
        )
    used = complete & (counts > 0)
    if covariates is None or not used.any():
        raise ValueError("population= has no row in which every column of the terms has a value.")
    notes = []
    if dropped := int((~complete | np.isnan(counts)).sum()):
        share = f"{dropped:,} of {len(used):,} rows"
        notes.append(f"Dropped {share} of population= with missing values.")
        messages.warn(notes[0], DataWarning)
    return (table, used), covariates.take(used[complete]), counts[used], notes


def _least_squares(design: Design) -> tuple[Floats, float]:
    """Rough coefficients for log t, and the spread about them."""
    log_time = design.log_times
    size = np.maximum(np.abs(design.x).max(axis=0), 1e-300)
    coef = np.linalg.lstsq(design.x / size, log_time)[0] / size
    squares = ((log_time - design.x @ coef) ** 2).sum() / max(len(log_time) - len(coef), 1)
    return coef, max(squares**0.5, 0.01 * log_time.std(), 1e-6)


def _tabulate(
    function: Any, sources: list[_Rows], times: list[NDArray], spread: float
) -> list[WeightTable]:
    """A table for each source of rows, all of one width."""

    @cache
    def column(name: str) -> NDArray:
        parts = [table.column(name)[rows] for table, rows in sources]
        values = pd.concat(parts, ignore_index=True)
        if values.isna().any():
            raise ValueError(
                f"The sampling weight w(t, x) uses {name!r}, which is missing in "
                f"{messages.rows(labels[values.isna().to_numpy()])}. The chance to be sampled must "
                "be known."
            )
        return values.infer_objects().to_numpy()

    first, *others = (table.labels[rows] for table, rows in sources)
    labels = first.append([pd.Index([f"{label} of population=" for label in o]) for o in others])
    with batching.own_settings():
        by_name = Columns(column, sources[0][0].names)
        whole = tabulate(function, by_name, np.concatenate(times), labels, spread)
    spans = [slice(len(first)), slice(len(first), None)][: len(sources)]
    return [jax.tree.map(lambda leaf, span=span: leaf[span], whole) for span in spans]

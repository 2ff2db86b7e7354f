"""Reads a fitted model's response from new data."""

import numpy as np

from jaxaft.arrays import Flags
from jaxaft.core.likelihood import Data
from jaxaft.design import gaps
from jaxaft.design.expressions import Interpreter
from jaxaft.design.language import parsing
from jaxaft.design.names import Names
from jaxaft.design.response import read_times, unbounded_rows
from jaxaft.design.sampling import check_response, sampling_of
from jaxaft.design.source import Source
from jaxaft.design.specification import Specification
from jaxaft.design.surv import parse_response
from jaxaft.design.tables import Table


def read_observed(spec: Specification, table: Table) -> tuple[Data | None, Flags]:
    """`Specification.read`, with the times. A row that lacks one of those is not complete."""
    if spec.sampling == "function":
        raise ValueError(
            "A fit keeps its weight function's values at its own rows alone, so it has no "
            "likelihood for new ones. Use core.loglik with core.weighted."
        )
    (data, coded), names = spec.read(table), spec.names
    # The saved text has stand-ins already, and under these names each stands for itself.
    as_saved = Names(names.stand_ins, names.constants)
    call = parse_response(parsing.parse_expression(spec.response), as_saved)
    source, bounds, complete = Source.of(table, names, call.text), call.may_be_missing, coded.copy()
    needed, lenient = gaps.split(list(call.roles.values()), names)
    for name, cells in source.missing.items():
        if name in needed - bounds or f"{name} %in%" in call.text:
            complete &= ~cells
    if complete.any() and (frame := source.read(complete, bounds)).gaps:
        complete[complete] = ~Interpreter(frame, {}).lacking(lenient)
    if complete.any() and call.is_interval:
        complete[complete] = ~unbounded_rows(call, source.read(complete, bounds))
    if data is None or not complete.any():
        return None, np.zeros_like(complete)
    frame, sampling = spec.with_order(source.read(complete, bounds)), sampling_of(spec)
    times = read_times(call, frame)
    if sampling is not None:
        check_response(times, frame, sampling)
    return data.take(complete[coded])._replace(y=times._replace(sampling=sampling)), complete

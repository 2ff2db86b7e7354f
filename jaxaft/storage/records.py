"""A specification and its rows as plain data, under the names that the file format gives them."""

import re
from collections.abc import Sequence
from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd

from jaxaft import core
from jaxaft.core.distributions import BY_NAME
from jaxaft.core.likelihood import Data, WeightTable
from jaxaft.design import Design, Specification, Times
from jaxaft.design.frame import Frame
from jaxaft.design.names import Names
from jaxaft.design.sampling import sampling_of
from jaxaft.design.terms import Coding
from jaxaft.storage.schema import Record, Schema

_CODING = Schema(Coding, "formula", "widths", "columns", "term_names", "levels", "memory")
_SPECIFICATION = Schema(
    Specification,
    *("formula", "response", "scale_formula", "fixed_scale", "ordered", "rows", "counts"),
    *("weight_kind", "clusters", "robust", "notes", "sampling", "order", "population"),
    "cluster_column",
    location=("location", _CODING),
    offset=("offset", _CODING),
    scale=("scale", _CODING),
)
_TIMES = Schema(Times, "lower", "exact", "upper", "entry")
_WEIGHT_TABLE = Schema(WeightTable, "edges", "log_masses", "at_time")
_REFERENCE = Schema(Data.of, "x", "offset", "x_scale", counts="weights")


def write_common(
    dists: Sequence[core.Distribution], spec: Specification, design: Design | None
) -> Record:
    """What every kind of saved result holds."""
    names = {"names": spec.names.columns, "variables": spec.names.constants}
    record = _SPECIFICATION.write(spec) | names
    keys = {type(known): key for key, known in BY_NAME.items()}
    named = [{"key": keys.get(type(dist)), "name": dist.name} for dist in dists]
    return {"distributions": named, "specification": record, "rows": design and _write_rows(design)}


def read_specification(record: Record) -> Specification:
    return _SPECIFICATION.read(record, names=Names(record["names"], record["variables"]))


def read_common(record: Record) -> tuple[dict[str, Any], Specification, Design | None]:
    """The distributions come by name, and are None if they were the user's own."""
    spec = read_specification(record["specification"])
    dists = {dist["name"]: dist["key"] and BY_NAME[dist["key"]] for dist in record["distributions"]}
    return dists, spec, record["rows"] and _read_rows(record["rows"], spec)


def _write_rows(design: Design) -> Record:
    labels, reference = design.frame.labels, design.reference
    return {
        "columns": {name: _write_values(values) for name, values in design.frame.columns.items()},
        "gaps": design.frame.gaps,
        "labels": [_write_values(labels.get_level_values(i)) for i in range(labels.nlevels)],
        "label_names": [name if name is None else str(name) for name in labels.names],
        "times": _write_times(design.times),
        "weights": design.weights,
        "cluster": design.cluster,
        "complete": design.complete,
        "reference": reference
        and _REFERENCE.write(reference) | {"times": _write_times(reference.y)},
    }


def _write_times(times: Times) -> Record:
    table = times.sampling if isinstance(times.sampling, WeightTable) else None
    return _TIMES.write(times) | {"weight_table": _WEIGHT_TABLE.write(table)}


def _read_times(record: Record, spec: Specification) -> Times:
    sampling = _WEIGHT_TABLE.read(record["weight_table"]) or sampling_of(spec)
    return _TIMES.read(record, sampling=sampling)


def _read_rows(record: Record, spec: Specification) -> Design:
    levels = [_read_values(level) for level in record["labels"]]
    labels = pd.MultiIndex.from_arrays(levels, names=record["label_names"])
    columns = {name: _read_values(values) for name, values in record["columns"].items()}
    index = labels if labels.nlevels > 1 else labels.get_level_values(0)
    frame = Frame(columns, index, spec.names, is_fitted=True, gaps=record["gaps"])
    times = _read_times(record["times"], spec)
    data = spec.covariates(frame)._replace(y=times, weights=record["weights"])
    if reference := record["reference"]:
        reference = _REFERENCE.read(reference, y=_read_times(reference["times"], spec))
    return Design(spec, data, record["cluster"], record["complete"], frame, reference)


def _write_values(values: Any) -> Any:
    if isinstance(values.dtype, np.dtype) and values.dtype != object:
        return np.asarray(values)
    if isinstance(values, pd.arrays.DatetimeArray):
        return {"instants": np.asarray(values.tz_convert(None)), "zone": _zone_name(values.tz)}
    is_factor = isinstance(values, pd.Categorical)
    codes, levels = (values.codes, values.categories) if is_factor else pd.factorize(values)
    plain = [v if isinstance(v, str | int | float) else str(v) for v in levels.tolist()]
    return {"codes": codes, "levels": plain, "ordered": values.ordered if is_factor else None}


def _zone_name(zone: Any) -> str:
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset))
    # dateutil names a zone by its file.
    return re.sub(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", r"\1", str(zone))


def _read_values(record: Any) -> Any:
    if isinstance(record, np.ndarray):
        return record
    if "zone" in record:
        return pd.DatetimeIndex(record["instants"], tz="UTC").tz_convert(record["zone"]).array
    if record["ordered"] is None:
        return np.array([*record["levels"], None], object)[record["codes"]]
    return pd.Categorical.from_codes(record["codes"], pd.Index(record["levels"]), record["ordered"])

"""Checks that the arrays of a saved result fit together, before anything is computed from them."""

from typing import Any

import numpy as np

from jaxaft.design.limits import MAX_CELLS
from jaxaft.storage.schema import Record

_ANY = -1
# Under design effects, a penalty is saved for each quarter of a size.
_PENALTIES_A_SIZE = 4


def check(kind: str, content: Record) -> None:
    """Raises ValueError, or whatever error a missing part gives."""
    if kind == "curves":
        _check_curves(content, len(content["terms"]))
        return
    spec = content["specification"]
    for coding in filter(None, (spec["location"], spec["offset"], spec["scale"])):
        _expect("terms", [coding["formula"], coding["term_names"]], len(coding["widths"]))
        _expect("columns", [coding["columns"]], sum(coding["widths"]))
    if content["rows"]:
        _check_rows(content["rows"], spec)
    check_result = _check_search if kind == "selection" else _check_fit
    check_result(content[kind], spec, bool(content["rows"]))


def _expect(name: str, parts: list[Any], *shape: int) -> None:
    for part in (part for part in parts if part is not None):
        found = part.shape if isinstance(part, np.ndarray) else (len(part),)
        if len(found) != len(shape) or any(b not in (a, _ANY) for a, b in zip(found, shape)):  # noqa: B905
            raise ValueError(f"its {name} have shape {found}, which does not fit the rest")


def _width(coding: Record | None) -> int:
    return len(coding["columns"]) if coding else 1


def _check_rows(rows: Record, spec: Record) -> None:
    count, values = spec["rows"], [*rows["columns"].values(), *rows["labels"]]
    if count * (_width(spec["location"]) + _width(spec["scale"])) > 2 * MAX_CELLS:
        raise ValueError("its design is past the limit on size")
    arrays = [v.get("codes", v.get("instants")) if isinstance(v, dict) else v for v in values]
    _expect("rows", [*arrays, *rows["gaps"].values()], count)
    _expect("rows", [rows["weights"], rows["cluster"], np.flatnonzero(rows["complete"])], count)
    if spec["clusters"] and not rows["cluster"].max() < spec["clusters"] <= count:
        raise ValueError("its clusters do not fit the rows")
    _check_times(rows["times"], count)
    if reference := rows["reference"]:
        count = len(reference["counts"])
        _expect("reference rows", [reference["x"]], count, _width(spec["location"]))
        _expect("reference rows", [reference["x_scale"]], count, _width(spec["scale"]))
        _expect("reference rows", [reference["offset"]], count)
        _check_times(reference["times"], count)


def _check_times(times: Record, count: int) -> None:
    _expect("times", [times[name] for name in ("lower", "exact", "upper", "entry")], count)
    if table := times["weight_table"]:
        _expect("sampling weights", [table["at_time"]], count)
        _expect("sampling weights", [table["edges"], table["log_masses"]], count, _ANY)


def _check_fit(fit: Record, spec: Record, has_rows: bool) -> None:
    model = fit["model"]
    size = len(model["values"])
    if population := fit.get("population"):
        _expect("estimates", [population["values"]], size + 1)
        _expect("covariances", [population["covariance"]], size + 1, size + 1)
    _expect("covariances", [model["covariance"], model["inverse_information"]], size, size)
    _expect("directions", [model["undetermined"]], size, _ANY)
    if pairs := fit.get("comparisons"):
        _expect("comparisons", [pairs["x"]], len(pairs["labels"]), _width(spec["location"]))
    _expect("separated rows", [fit["separated"]], spec["rows"] if has_rows else 0)


def _check_search(selection: Record, spec: Record, has_rows: bool) -> None:
    terms = len(spec["location"]["widths"]) - 1
    _check_curves(selection, len(selection["terms"]))
    _expect("rules", [selection["kept"], selection["groups"]], terms)
    _expect("listed models", [selection["listed"]], _ANY, terms)
    if (penalties := selection["penalties"]) is not None:
        cells_a_size = _PENALTIES_A_SIZE if selection["charges"] else 1
        largest = selection["leaders"]["size"].max() * cells_a_size
        if len(penalties) <= largest + bool(selection["noise"]):
            raise ValueError("its penalties are not all there")
    resamples = len(selection["resampled"]["unbounded"]) if selection["resampled"] else 0
    if selection["replicates"] != resamples:
        raise ValueError("its resamples are not all there")
    _expect("resampling weights", [selection["own_weights"]], resamples, spec["rows"])
    _expect("strata", [selection["scheme"]["strata"]], spec["clusters"] or spec["rows"])


def _check_curves(curves: Record, terms: int) -> None:
    _check_models(curves["leaders"], terms, 1)
    for name, flags in (("original", terms), ("resampled", terms), ("noise", 1)):
        if envelopes := curves[name]:
            replicates, models = len(envelopes["unbounded"]), envelopes["models"]
            _expect("counts", [envelopes["not_converged"], envelopes["shape_at_limit"]], replicates)
            knots = [envelopes["lambda_from"], envelopes["lambda_to"]]
            _expect("knots", knots, len(models["loss"]))
            _check_models(models, flags, replicates)


def _check_models(models: Record, terms: int, replicates: int) -> None:
    count = len(models["loss"])
    _expect("models", [models["replicate"], models["size"], models["penalty"]], count)
    _expect("models", [models["terms"]], count, terms)
    if models["replicate"].max(initial=-1) >= replicates:
        raise ValueError("its resamples are not all there")

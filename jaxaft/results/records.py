"""A model under the keys that the file format gives it."""

from typing import Any

import numpy as np

from jaxaft.design import Specification
from jaxaft.estimators import Model, NoEstimate, parameter_names
from jaxaft.storage import Record


def write_model(model: Model, *, rows: bool) -> Record:
    lacking = model.lacking
    return {
        "aliased": model.names[list(lacking.aliased)].tolist(),
        "fixed": model.fixed,
        "separated": lacking.separated[: None if rows else 0],
        "df_resid": model.df_resid,
        "model": {
            "values": model.values,
            "covariance": model.covariance,
            "inverse_information": model.inverse_information,
            "limits": lacking.limits,
            "undetermined": lacking.directions,
        },
    }


def read_model(record: Record, dist: Any, spec: Specification) -> Model:
    own, names = record["model"], parameter_names(spec, dist)
    if len(names) != len(own["values"]):
        raise ValueError(f"its estimates do not fit the parameters {names.tolist()}")
    aliased = tuple(np.flatnonzero(names.isin(record["aliased"])).tolist())
    lacking = NoEstimate(own["limits"], aliased, own["undetermined"], record["separated"])
    numbers = own["values"], own["covariance"], own["inverse_information"]
    return Model(dist, spec, *numbers, lacking, record["fixed"], record["df_resid"])

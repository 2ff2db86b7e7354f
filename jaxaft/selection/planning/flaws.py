"""Names what the candidates are ranked in spite of: aliased columns and levels without events."""

import numpy as np

from jaxaft import messages
from jaxaft.design import Design
from jaxaft.estimators.collinearity import describe_collinear
from jaxaft.estimators.divergence import find_divergence
from jaxaft.estimators.explanations import describe_separated


def describe_flaws(design: Design) -> tuple[str, ...]:
    """Notes on the largest model, from the data alone. Its first column is the intercept."""
    if design.x.shape[1] >= design.times.bounds_location_above.sum():
        # With so few events, the largest model is flawed throughout and no column is to blame.
        return ()
    aliased, near = describe_collinear(design.x, design.spec.columns)
    notes = [near] if near else []
    if aliased.any():
        names = np.array(design.spec.columns)[aliased]
        notes.append(
            f"Aliased: {messages.listing(names, most=20)}. An aliased column is constant or a "
            "combination of earlier ones. It adds nothing to them, but counts in a model's size."
        )
    if divergence := find_divergence(design.x, design.times, aliased):
        notes.append(
            f"{describe_separated(design, divergence.rows)}. A model that can single those rows "
            "out is ranked by the limit of its likelihood."
        )
    return tuple(notes)

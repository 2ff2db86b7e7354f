"""Names what the candidates are ranked in spite of: aliased columns and levels without events."""

import numpy as np

from jaxaft.design import Design, messages
from jaxaft.regression.divergence import describe_separated, find_divergence

_ALIASED = 1e-6


def describe_flaws(design: Design) -> tuple[str, ...]:
    """Notes on the largest model, from the data alone. Its first column is the intercept."""
    if design.x.shape[1] >= design.times.is_capped.sum():
        # With so few events, the largest model is flawed throughout and no column is to blame.
        return ()
    shifted = design.x - design.x[0]
    shifted[:, 0] = 1
    left_over = np.abs(np.diag(np.linalg.qr(shifted, mode="r")))
    aliased = left_over <= _ALIASED * np.linalg.norm(shifted, axis=0)
    notes = []
    if aliased.any():
        names = np.array(design.spec.columns)[aliased]
        notes.append(
            f"Aliased: {messages.listing(names, most=20)}. An aliased column is constant or a "
            "combination of earlier ones. It adds nothing to them, but counts in a model's size."
        )
    if divergence := find_divergence(design.x[:, ~aliased], design.times):
        notes.append(
            f"{describe_separated(design, divergence.rows)}. A model that can single those rows "
            "out is ranked by the limit of its likelihood."
        )
    return tuple(notes)

"""A saved selection holds its resamples' seed, not their weights. This checks the redrawn ones."""

from dataclasses import replace

import numpy as np

from jaxaft.selection.planning import Plan
from jaxaft.selection.results import refits
from jaxaft.selection.search import Envelopes

# A loss in another resample differs by whole units, so a few are proof enough.
_CHECKED_RESAMPLES = 8
_SAME_LOSS = 1e-3


def with_saved_resamples(plan: Plan, resampled: Envelopes) -> Plan:
    """The plan whose draws give the saved losses again."""
    models = resampled.segments.models
    # Each resample's smallest model, which is the least likely to have several maxima.
    smallest = np.flatnonzero(np.diff(models.replicate, append=-1))[:_CHECKED_RESAMPLES]
    saved = models.take(smallest)
    # Earlier releases drew under the caller's own setting of JAX.
    for is_partitionable in (True, False):
        drawing = replace(plan, is_partitionable=is_partitionable)
        losses = refits.losses(replace(drawing, replicates=int(saved.replicate[-1]) + 1), saved)
        gaps = np.abs(losses - saved.loss)
        if (gaps < _SAME_LOSS).sum() >= (gaps >= _SAME_LOSS).sum():
            return drawing
    raise ValueError(
        "The resamples that the saved seed gives now are not those that this selection searched, "
        "so its models would be paired with the wrong ones. Another version of JAX or NumPy may "
        "draw differently. Load the file under the versions that saved it, or run select again."
    )

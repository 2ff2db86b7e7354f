"""`load`: opens a saved result."""

import os
from typing import Any

from jaxaft import messages, storage
from jaxaft.design import find_distribution
from jaxaft.results import Fit, read_fit, read_size_biased_fit
from jaxaft.selection import Curves
from jaxaft.selection.results import Selection, read_curves, read_selection
from jaxaft.storage import consistency, records
from jaxaft.storage.upgrades import upgrade


def load(path: storage.PathLike, *, dist: Any = None) -> Fit | Selection | Curves:
    """Open what a result's `save` wrote. No code in the file can run.

    Parameters
    ----------
    path : str or Path
    dist : distribution object or list of them, optional
        Your own distribution, if the model used one. A file holds only its name.

    Returns
    -------
    Fit, Selection, Curves or SizeBiasedFit

    Raises
    ------
    FileError
        If the file is damaged, or was saved by a newer release.
    """
    _, kind, _ = opened = storage.read(path)
    with storage.reporting_damage(path):
        content = upgrade(opened)
        consistency.check(kind, content)
        if kind == "curves":
            return read_curves(content)
        saved, spec, design = records.read_common(content)
    given = [] if dist is None else dist if isinstance(dist, list | tuple) else [dist]
    dists = saved | {own.name: own for own in map(find_distribution, given)}
    if len(dists) > len(saved) or None in dists.values():
        needed = None in saved.values()
        raise ValueError(
            f"{os.fspath(path)!r} was fitted with {messages.listing(saved) or 'no distribution'}. "
            + ("A file holds no code, so pass it again as dist=." if needed else "Leave out dist=.")
        )
    with storage.reporting_damage(path):
        read = {"fit": read_fit, "size_biased_fit": read_size_biased_fit}.get(kind, read_selection)
        return read(content[kind], tuple(dists.values()), spec, design)

"""`load`: opens a saved result."""

import os
from typing import Any

from jaxaft import storage
from jaxaft.design import find_distribution, records
from jaxaft.regression import Fit
from jaxaft.selection import Selection
from jaxaft.size_bias import SizeBiasedFit

_KINDS: dict[str, Any] = {"fit": Fit, "selection": Selection, "size_biased_fit": SizeBiasedFit}


def load(path: storage.PathLike, *, dist: Any = None) -> Any:
    """Open what a result's `save` wrote. No code in the file can run.

    Parameters
    ----------
    path : str or Path
    dist : distribution object, optional
        Your own distribution, if the model used one. A file holds only its name.

    Returns
    -------
    Fit, Selection or SizeBiasedFit

    Raises
    ------
    FileError
        If the file is damaged, or was saved by a newer release.
    """
    kind, content = storage.read(path)
    with storage.reporting_damage(path):
        saved, spec, design = records.read_common(content)
        name = content["distribution"] and content["distribution"]["name"]
    distribution = saved if dist is None else find_distribution(dist)
    if name and (distribution is None or distribution.name != name):
        raise ValueError(
            f"{os.fspath(path)!r} was fitted with the distribution {name!r}. "
            + ("Leave out dist=." if saved else "A file holds no code, so pass it again as dist=.")
        )
    with storage.reporting_damage(path):
        return _KINDS[kind]._from_record(content[kind], distribution, spec, design)

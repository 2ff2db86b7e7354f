"""`load`: opens a saved fit or selection."""

import os
from typing import Any

from jaxaft import storage
from jaxaft.design import find_distribution, records
from jaxaft.regression import Fit
from jaxaft.selection import Selection

_KINDS: dict[str, type[Fit] | type[Selection]] = {"fit": Fit, "selection": Selection}


def load(path: storage.PathLike, *, dist: Any = None) -> Any:
    """Open what `Fit.save` or `Selection.save` wrote. No code in the file can run.

    Parameters
    ----------
    path : str or Path
    dist : distribution object, optional
        Your own distribution, if the model used one. A file holds only its name.

    Returns
    -------
    Fit or Selection

    Raises
    ------
    FileError
        If the file is damaged, or was saved by a newer release.
    """
    kind, content = storage.read(path)
    with storage.reporting_damage(path):
        saved, spec, design = records.read_common(content)
        name = content["distribution"]["name"]
    distribution = saved if dist is None else find_distribution(dist)
    if distribution is None or distribution.name != name:
        raise ValueError(
            f"{os.fspath(path)!r} was fitted with the distribution {name!r}. "
            + ("Leave out dist=." if saved else "A file holds no code, so pass it again as dist=.")
        )
    with storage.reporting_damage(path):
        return _KINDS[kind]._from_record(content[kind], distribution, spec, design)

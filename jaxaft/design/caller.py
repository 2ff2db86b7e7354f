"""The values of the caller's own variables, which a formula may name beside the data's columns."""

from collections import ChainMap
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxaft import messages
from jaxaft.design.limits import MAX_LIST

_PLAIN = bool, int, float, str
# Before Python 3.12 each of these has a frame of its own, which lacks its function's variables.
_COMPREHENSIONS = "<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"


def read_variables(names: Iterable[str]) -> dict[str, Any]:
    """Those that hold a number, text or a list of them, by value. The others are left out."""
    if not (names := sorted(names)):
        return {}
    frame, _ = messages.calling_frame()
    scopes = [frame.f_locals]
    while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back:
        frame = frame.f_back
        scopes.append(frame.f_locals)
    scope = ChainMap(*scopes, frame.f_globals)
    found = {name: _plain(name, scope[name]) for name in names if name in scope}
    return {name: value for name, value in found.items() if value is not None}


def _plain(name: str, value: Any) -> Any:
    is_array = hasattr(value, "__array__") and not isinstance(value, type) and np.ndim(value) < 2
    if is_array and np.ndim(value) == 0:
        value = np.asarray(value).item()
    elif is_array or isinstance(value, list | tuple | range | set | frozenset):
        if len(value) > MAX_LIST:
            raise ValueError(
                f"The data have no column {name!r}, and your variable of that name is past the "
                f"limit of {MAX_LIST:,} values. A value for each row must be a column of the data."
            )
        given = np.asarray(value).tolist() if is_array else value
        items = [item.item() if isinstance(item, np.generic) else item for item in given]
        if not all(type(item) in _PLAIN for item in items):
            return None
        return tuple(sorted(items, key=str) if isinstance(value, set | frozenset) else items)
    return value if type(value) in _PLAIN else None

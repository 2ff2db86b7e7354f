"""Takes the rows' labels and values out of the notes, for a file that is saved without its rows."""

import re
from collections.abc import Iterable

# A level's name stays, as it does in the columns' names. So does a code of one digit.
_LEVEL = r"(?:'[^']*'|True|False|\d)"
# Each note that can name rows, as the words before and after the place where it does.
_PLACES = (
    re.compile(r"(?<=here are no events )(.*?)(?=, so the fitted times there are infinite)", re.S),
    re.compile(r"(?<=very time is left-censored )(.*?)(?=, so the fitted times there are 0)", re.S),
    re.compile(r"(?<=The short times )(in .*)(?= hold \d+% of the weight)", re.S),
)


def without_rows_named(notes: Iterable[str]) -> tuple[str, ...]:
    """It reads the text, so that it also serves a result that an earlier release saved."""
    return tuple(map(_anonymous, notes))


def _anonymous(note: str) -> str:
    for place in _PLACES:
        note = place.sub(lambda at: at[1] if _has_only_levels(at[1]) else "in some rows", note)
    return note


def _has_only_levels(place: str) -> bool:
    parts = re.split(r" or | and ", place)
    return "in row" not in place and all(re.search(rf" is {_LEVEL}$", part) for part in parts)

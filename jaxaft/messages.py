"""The wording and layout that errors, warnings and reports share."""

import difflib
import os
import re
import sys
import textwrap
import warnings
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from types import FrameType
from typing import Any

import numpy as np

WIDTH = 88
_PACKAGE = os.path.dirname(__file__) + os.sep


def calling_frame() -> tuple[FrameType, int]:
    """The innermost frame of the caller's own code, and how far out from here it is."""
    frame, depth = sys._getframe(), 0
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(text: str, category: type[Warning]) -> None:
    """Warn at the line of the caller's own code, however deep in jaxaft the cause was met."""
    warnings.warn(text, category, stacklevel=calling_frame()[1])


def when(condition: Any, text: str) -> str:
    """The text if the condition holds, and otherwise nothing."""
    return text if condition else ""


def count(number: float, noun: str) -> str:
    """'1 row' or '1,200 rows'."""
    return f"{number:,.12g} {noun}{'' if number == 1 else 's'}"


def join(words: Collection[str], most: int = 20) -> str:
    """'a', 'a and b' or 'a, b and 7 more'."""
    return _join(list(islice(words, most)), len(words))


def listing(values: Collection[Any], most: int = 6) -> str:
    """`join` for data values, with text in quotes so that stray spaces show."""
    return _join([_show(value) for value in islice(values, most)], len(values))


def rows(labels: Collection[Any]) -> str:
    """'row 3' or 'rows 3, 8 and 9', by the labels of the caller's index."""
    return f"{'row' if len(labels) == 1 else 'rows'} {listing(labels)}"


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    if close := difflib.get_close_matches(name.lower(), by_lowercase, n=1):
        return f"Did you mean {by_lowercase[close[0]]!r}?"
    return f"The choices are {listing(by_lowercase.values(), most=20) or 'none'}."


def wrap(text: str, first: str = "", rest: str = "") -> str:
    """Fold a paragraph between words only, so that names stay whole."""
    breaks: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=rest, **breaks)


def align(table: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines, with the first column to the left and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        "  ".join([label.ljust(first), *map(str.rjust, cells, others)]).rstrip()
        for label, *cells in table
    ]


def _show(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return f"{value:.10g}"
    return repr(value) if isinstance(value, str) else str(value)


def _join(shown: list[str], total: int) -> str:
    if total > len(shown):
        shown = [*shown, f"{total - len(shown):,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))

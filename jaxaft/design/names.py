"""Stands a plain identifier in for each column that a formula names.

Terms are parsed as Python, so a column called `alk.phos`, `class` or `C` would break a
term or shadow a function. With stand-ins any name works, and a term's columns can be read off.
"""

import keyword
import re
from collections.abc import Sequence

from jaxaft.design import expressions, messages

_TOKEN = re.compile(
    r"""
    "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
    | `(?P<quoted>[^`]*)`
    | \.?\d[\w.]*
    | (?P<attribute>(?<=[)\]`])\.[\w.]+)
    | (?P<name>[^\W\d][\w.]*) (?=(?P<call>\s*\() | (?P<argument>\s*=(?!=)) | )
    """,
    re.VERBOSE,
)
_STAND_IN = re.compile(r"_column(\d+)_")
_MARKERS = {"Surv", "offset"}


class Names:
    """Translates between a frame's column names and their stand-ins."""

    def __init__(self, columns: Sequence[object]) -> None:
        self.columns = [str(column) for column in columns]
        self.stand_ins = [f"_column{position}_" for position in range(len(self.columns))]
        self._stand_in = dict(zip(self.columns, self.stand_ins, strict=True))

    def encode(self, text: str) -> str:
        """Replace the columns in formula text, and refuse any name that is not known."""
        return _TOKEN.sub(self._encode_token, text)

    def decode(self, text: str, *, quoted: bool = False) -> str:
        """Put the column names back: as typed in the frame, or `quoted` as a formula needs them."""
        show = messages.quoted if quoted else str
        return _STAND_IN.sub(lambda match: show(self.columns[int(match[1])]), text)

    def positions(self, text: str) -> list[int]:
        """The positions in the frame of the columns that encoded text uses."""
        return sorted({int(position) for position in _STAND_IN.findall(text)})

    def is_column(self, text: str) -> bool:
        return _STAND_IN.fullmatch(text) is not None

    def _encode_token(self, match: re.Match[str]) -> str:
        if match["quoted"] is not None:
            return self._column(match["quoted"])
        name = match["name"]
        if name is None or match["argument"]:
            return match[0]
        if name in self._stand_in and not match["call"]:
            return self._column(name)
        owner = next((c for c in _prefixes(name) if c in self._stand_in), None)
        if (
            keyword.iskeyword(name)
            or (match["call"] and name in _MARKERS)
            or expressions.is_provided(name)
        ):
            return (
                name if match["call"] or not expressions.is_function(name) else self._column(name)
            )
        if owner is not None and expressions.is_member(name.removeprefix(f"{owner}.")):
            return self._column(owner) + name.removeprefix(owner)
        if match["call"]:
            raise ValueError(expressions.refusal(f"{name}()"))
        return self._column(name)

    def _column(self, name: str) -> str:
        if name not in self._stand_in:
            raise ValueError(
                f"The data have no column {name!r}. {messages.suggestion(name, self.columns)} "
                "A name with spaces or symbols goes in backticks."
            )
        return self._stand_in[name]


def _prefixes(name: str) -> list[str]:
    """'a.b' and 'a', for 'a.b.c'."""
    return [name[: dot.start()] for dot in re.finditer(r"\.", name)][::-1]

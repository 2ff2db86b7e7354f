"""Stands a plain identifier in for each column that a formula names.

Formulaic evaluates terms as Python, so a column called `alk.phos`, `class` or `C` would break a
term or shadow a function. With stand-ins any name works, and a term's columns can be read off.
"""

import builtins
import keyword
import re
from collections.abc import Sequence

from formulaic.transforms import TRANSFORMS

from jaxaft.design import messages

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
_FUNCTIONS = {*TRANSFORMS, "Surv"}
_BUILTINS = {"abs", "bool", "float", "int", "list", "range", "round", "str"}
_R_FUNCTIONS = {
    "factor": "C(x)",
    "as.factor": "C(x)",
    "sqrt": "np.sqrt(x)",
    "ns": "cr(x, df=3, constraints='center')",
}
NAMESPACE = {**TRANSFORMS, "__builtins__": {name: getattr(builtins, name) for name in _BUILTINS}}


class Names:
    """Translates between a frame's column names and their stand-ins."""

    def __init__(self, columns: Sequence[object]) -> None:
        self.columns = [str(column) for column in columns]
        self.stand_ins = [f"_column{position}_" for position in range(len(self.columns))]
        self._stand_in = dict(zip(self.columns, self.stand_ins, strict=True))

    def encode(self, text: str) -> str:
        """Replace the columns in formula text, and refuse any name that is not known."""
        return _TOKEN.sub(self._encode_token, text)

    def decode(self, text: str) -> str:
        """Put the column names back, as they are typed in the frame."""
        return _STAND_IN.sub(lambda match: self.columns[int(match[1])], text)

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
        root, dot, _ = name.partition(".")
        if keyword.iskeyword(name) or root in _FUNCTIONS or name in _BUILTINS:
            return name
        if not match["call"]:
            return self._column(name)
        owner = name.rpartition(".")[0]
        if dot and owner in self._stand_in:
            return self._column(owner) + name.removeprefix(owner)
        remedy = (
            f"Write {_R_FUNCTIONS[name]}."
            if name in _R_FUNCTIONS
            else "A formula can use np.*, C, I, center, scale, poly, bs and cr."
        )
        raise ValueError(f"The formula calls {name}(), which jaxaft does not provide. {remedy}")

    def _column(self, name: str) -> str:
        if name not in self._stand_in:
            raise ValueError(
                f"The data have no column {name!r}. {messages.suggestion(name, self.columns)} "
                "A name with spaces or symbols goes in backticks."
            )
        return self._stand_in[name]

"""Resolves the names in a formula: each column to a stand-in, and the caller's variables to values.

With stand-ins any column name works, and the columns that a term uses can be read off its text.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxaft import messages
from jaxaft.design.language import parsing, syntax, vocabulary
from jaxaft.design.language.syntax import Call, Member, Name, Node

_STAND_IN = re.compile(r"_column(\d+)_")
_OUTSIDE_TEXT = re.compile(rf"{parsing.STRING}|{_STAND_IN.pattern}")


class Names:
    """Translates between a frame's column names and their stand-ins."""

    def __init__(
        self, columns: Sequence[object], constants: Mapping[str, Any] | None = None
    ) -> None:
        self.columns = [str(column) for column in columns]
        self.constants = dict(constants or {})
        """The values of the caller's variables that the formula names."""
        self.stand_ins = [f"_column{position}_" for position in range(len(self.columns))]
        self._stand_in = dict(zip(self.columns, self.stand_ins, strict=True))

    def encode(self, node: Node) -> str:
        """An expression's text with stand-ins. Any name that is not known is refused."""
        return syntax.write(self.resolve(node))

    def resolve(self, node: Node) -> Node:
        return self._resolve(syntax.without_groups(node))

    def decode(self, text: str, *, quoted: bool = False) -> str:
        """Put the column names back: as typed in the frame, or `quoted` as a formula needs them."""
        show = messages.quoted if quoted else str
        return _OUTSIDE_TEXT.sub(lambda m: show(self.columns[int(m[1])]) if m[1] else m[0], text)

    def positions(self, text: str) -> list[int]:
        """The positions in the frame of the columns that encoded text uses."""
        return sorted({int(position) for position in _OUTSIDE_TEXT.findall(text) if position})

    def is_column(self, text: str) -> bool:
        return _STAND_IN.fullmatch(text) is not None

    def column(self, name: str) -> str:
        """Its stand-in."""
        if name in self._stand_in:
            return self._stand_in[name]
        if name in self.constants:
            raise ValueError(
                f"The data have no column {name!r}. Your variable of that name can be a number or "
                "a list inside a term, but a value for each row must be a column of the data."
            )
        raise ValueError(
            f"The data have no column {name!r}. {messages.suggestion(name, self.columns)} "
            "A name with spaces or symbols goes in backticks."
        )

    def _resolve(self, node: Node) -> Node:
        node = syntax.map_children(node, self._resolve)
        match node:
            case Name(text, False) if text not in self._stand_in:
                if text in self.constants or text in vocabulary.CONSTANTS:
                    return node
                return self._member(text, None) or Name(self.column(text))
            case Name(text):
                return Name(self.column(text))
            case Call(name, arguments) if name not in vocabulary.CONTRASTS:
                if name in vocabulary.FUNCTIONS and not name.startswith("."):
                    return node
                if member := self._member(name, arguments):
                    return member
                raise ValueError(vocabulary.refusal(f"{name}()"))
        return node

    def _member(self, dotted: str, arguments: Any) -> Member | None:
        """Such as age.mean(), where a column's name may hold dots too."""
        for dot in reversed([match.start() for match in re.finditer(r"\.", dotted)]):
            owner, path = dotted[:dot], dotted[dot + 1 :]
            known = vocabulary.ATTRIBUTES if arguments is None else vocabulary.FUNCTIONS
            if owner in self._stand_in and (path if arguments is None else f".{path}") in known:
                return Member(Name(self._stand_in[owner]), path, arguments)
        return None


def may_be_variable(name: str) -> bool:
    return not (name in vocabulary.RESERVED or _STAND_IN.search(name))

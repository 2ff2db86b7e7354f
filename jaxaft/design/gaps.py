"""Which rows of an expression have no value, by R's rules, where its columns have missing cells.

Most operations pass a gap on. But ifelse() needs only the branch that it takes, TRUE | NA is TRUE,
and is.na() and %in% always have a value. A column that only such expressions use keeps its rows:
its gaps are filled with one of its own values, and `Frame.gaps` marks them.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pandas as pd

from jaxaft.arrays import Flags
from jaxaft.design import columns
from jaxaft.design.language import operators, parsing, syntax, vocabulary
from jaxaft.design.language.syntax import Binary, Call, Name, Node
from jaxaft.design.names import Names

PARALLEL = "pmin", "pmax"


def split(expressions: Iterable[str], names: Names) -> tuple[set[str], list[str]]:
    """The columns that need every cell; and the expressions that may have a value without."""
    lenient = [text for text in expressions if _may_close_gap(text)]
    others = " ".join(text for text in expressions if not _may_close_gap(text))
    return {names.stand_ins[position] for position in names.positions(others)}, lenient


@lru_cache(maxsize=4096)
def _may_close_gap(text: str) -> bool:
    try:
        nodes = list(syntax.walk(parsing.parse_expression(text)))
    except parsing.UnreadableError:
        # The interpreter reports it.
        return False
    return any(
        (isinstance(node, Binary) and node.operator in ("&", "|", "%in%"))
        or (isinstance(node, Call) and node.function in ("ifelse", "is.na", *PARALLEL))
        for node in nodes
    )


def filled(name: str, column: pd.Series, labels: pd.Index, gaps: Flags, *, finite: bool) -> Any:
    """`columns.plain`, with the first value that is present in each gap."""
    if gaps.all():
        return np.zeros(len(gaps))
    source = np.where(gaps, gaps.argmin(), np.arange(len(gaps)))
    return columns.plain(name, column.iloc[source], labels[source], finite=finite)


class Gaps:
    """`value` evaluates a node on the filled columns."""

    def __init__(self, of_columns: dict[str, Flags], value: Callable[[Node], Any]) -> None:
        self._of_columns, self._value = of_columns, value

    def __call__(self, node: Node) -> Any:
        """A flag for each row, or False if none has a gap."""
        if not self._of_columns:
            return np.False_
        match node:
            case Name(name):
                return self._of_columns.get(name, np.False_)
            case Binary("%in%") | Call("is.na"):
                return np.False_
            case Call(name) if name in vocabulary.SUMMARIES:
                return np.False_
            case Binary("&" | "|" as operator, left, right):
                gaps = self(left), self(right)
                decides = (
                    ~gap & (self._truth(side) == (operator == "|"))
                    for gap, side in zip(gaps, (left, right), strict=True)
                )
                return np.logical_or(*gaps) & ~np.logical_or(*decides)
            case Call("ifelse", arguments):
                _, named = vocabulary.bind("ifelse", list(arguments))
                taken = np.where(self._truth(named["test"]), self(named["yes"]), self(named["no"]))
                return self(named["test"]) | taken
            case Call(name, arguments) if name in PARALLEL and self.skips_missing(node):
                return reduce(np.logical_and, (self(value) for key, value in arguments if not key))
        return self.within(node)

    def within(self, node: Node) -> Any:
        """The rows in which any operand or argument has a gap."""
        return reduce(np.logical_or, map(self, syntax.children(node)), np.False_)

    def skips_missing(self, call: Any) -> bool:
        return any(key and self._value(value) is True for key, value in call.arguments)

    def _truth(self, node: Node) -> Flags:
        return operators.truth(self._value(node))

"""The forms of Surv(...), in a formula and on plain arrays."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import ArrayLike

from jaxaft.design.language import parsing, syntax
from jaxaft.design.language.syntax import Binary, Call, Literal, Name, Node, Vector
from jaxaft.design.names import Names
from jaxaft.design.tables import Table, Tabular
from jaxaft.design.wilkinson import check_uses_column

_FORMS = (
    "Write Surv(time, event), Surv(entry, time, event) for delayed entry, "
    "Surv(lower, upper, type='interval2') for intervals, or a bare column if nothing is censored."
)
_ROLES: dict[str, dict[int, tuple[str, ...]]] = {
    "right": {1: ("time",), 2: ("time", "event"), 3: ("entry", "time", "event")},
    "counting": {3: ("entry", "time", "event")},
    "left": {2: ("time", "event")},
    "interval2": {2: ("lower", "upper"), 3: ("entry", "lower", "upper")},
    "interval": {3: ("time", "time2", "code")},
}
_R_ORDER = "time", "time2", "event"


class SurvCall(NamedTuple):
    """A response, and its encoded expressions by role."""

    text: str
    type: str
    roles: Mapping[str, str]

    @property
    def is_interval(self) -> bool:
        return self.type.startswith("interval")

    @property
    def may_be_missing(self) -> set[str]:
        """The columns whose values become the ends of an interval."""
        trees = {role: parsing.parse_expression(text) for role, text in self.roles.items()}
        ends = [trees.pop(role) for role in ("lower", "upper", "time2") if role in trees]
        tests = [node for end in ends for node in syntax.walk(end) if _is_test(node)]
        return _names(ends) - _names([*tests, *trees.values()])


def is_logarithm(text: str) -> bool:
    """Of a response or one of its times."""
    return bool(re.match(r"(Surv\((time=)?)?(I\()?(np\.)?log(2|10|1p)?\(", text))


def parse_response(node: Node, names: Names) -> SurvCall:
    node = syntax.without_groups(node)
    refusal = ValueError(f"The response {syntax.write(node)!r} cannot be used. {_FORMS}")
    if not (isinstance(node, Call) and node.function == "Surv"):
        _check_bare(node, names, refusal)
        text = _encode(node, names)
        return SurvCall(text, "right", {"time": text})

    named = {name: value for name, value in node.arguments if name}
    unnamed = [value for name, value in node.arguments if not name]
    is_repeated = len(named) + len(unnamed) < len(node.arguments)
    kind = _read_type(named.pop("type", Literal("right")), names)
    entry = [named.pop("entry")] if "entry" in named else []
    # As in R, the unnamed arguments take the places that the named ones leave.
    arguments = [*entry]
    for key in _R_ORDER:
        if key in named or unnamed:
            arguments.append(named.pop(key) if key in named else unnamed.pop(0))
    roles = _ROLES.get(kind, {}).get(len(arguments))
    if named or unnamed or is_repeated or roles is None or bool(entry) > (roles[0] == "entry"):
        raise refusal
    if "time" not in (name or "time" for name, _ in node.arguments):
        raise refusal
    texts = {role: _encode(value, names) for role, value in zip(roles, arguments, strict=True)}
    return SurvCall(syntax.write(syntax.map_children(node, names.resolve)), kind, texts)


def _read_type(node: Node, names: Names) -> Any:
    if isinstance(node, Name):
        return names.constants.get(node.text)
    return node.value if isinstance(node, Literal) else None


def _encode(node: Node, names: Names) -> str:
    check_uses_column(node, text := names.encode(node), names, may_be_constant=True)
    return text


def _check_bare(node: Node, names: Names, refusal: ValueError) -> None:
    """Other programs join a time to its flag with + or *, which would fit with no censoring."""
    if isinstance(node, Vector):
        raise refusal
    if isinstance(node, Binary) and node.operator in ("+", "*", "|", "&", ":"):
        sides = [syntax.write(side) for side in (node.left, node.right)]
        if all(names.positions(names.encode(side)) for side in (node.left, node.right)):
            raise ValueError(
                f"The response {syntax.write(node)!r} would be one time with nothing censored. "
                f"For a time and its event flag, write Surv({', '.join(sides)}). If you do mean "
                f"the arithmetic, write I({syntax.write(node)})."
            )


def _is_test(node: Node) -> bool:
    return isinstance(node, Binary) and node.operator in (*syntax.COMPARISONS, "%in%")


def _names(trees: Sequence[Node]) -> set[str]:
    return {node.text for tree in trees for node in syntax.walk(tree) if isinstance(node, Name)}


class Surv:
    """A response of plain arrays, which takes the place of a formula.

    Its arguments are those of Surv(...) in a formula. Every column of the data is then a term,
    beside an intercept, and a matrix's columns are called x0, x1 and so on.

    Examples
    --------
    >>> import jaxaft
    >>> y = jaxaft.Surv([2.0, 3.0, 7.0, 24.0], [True, False, True, True])
    >>> fit = jaxaft.fit(y, [[0], [0], [0], [1]], dist="exponential")
    >>> fit.predict_mean([[0], [1]]).round(6).tolist()
    [6.0, 24.0]
    """

    def __init__(self, *arrays: ArrayLike, type: str = "right") -> None:
        roles = _ROLES.get(type, {}).get(len(arrays))
        if roles is None:
            raise ValueError(f"Surv cannot take {len(arrays)} arrays with type={type!r}. {_FORMS}")
        self._arrays, self._type = dict(zip(roles, arrays, strict=True)), type

    def with_data(self, data: Tabular) -> tuple[str, pd.DataFrame]:
        """The formula and frame that mean the same."""
        table = Table(data.to_frame() if isinstance(data, pd.Series) else data)
        columns: dict[str, Any] = {name: table.column(name).array for name in table.names}
        for role, values in self._arrays.items():
            if role in columns:
                raise ValueError(
                    f"The data have a column {role!r}, which would become a term beside the "
                    "response. Drop or rename it."
                )
            columns[role] = table.beside(values, role)[1].array
        arguments = [*self._arrays] + ([] if self._type == "right" else [f"type={self._type!r}"])
        return f"Surv({', '.join(arguments)}) ~ .", pd.DataFrame(columns, table.labels, copy=False)

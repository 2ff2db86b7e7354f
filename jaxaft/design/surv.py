"""The forms of Surv(...), in a formula and on plain arrays."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import ArrayLike

from jaxaft.design.names import Names
from jaxaft.design.tables import Data, Table

_FORMS = (
    "Write Surv(time, event), Surv(entry, time, event) for delayed entry, "
    "Surv(lower, upper, type='interval2') for intervals, or a bare column if nothing is censored."
)
_ROLES: dict[str, dict[int, tuple[str, ...]]] = {
    "right": {1: ("time",), 2: ("time", "event"), 3: ("entry", "time", "event")},
    "counting": {3: ("entry", "time", "event")},
    "left": {2: ("time", "event")},
    "interval2": {2: ("lower", "upper"), 3: ("entry", "lower", "upper")},
}


class SurvCall(NamedTuple):
    """A response, and its encoded expressions by role."""

    text: str
    type: str
    roles: Mapping[str, str]

    @property
    def may_be_missing(self) -> set[str]:
        """The columns whose values become the ends of an interval."""
        ends = [ast.parse(self.roles[role]) for role in ("lower", "upper") if role in self.roles]
        tests = [node for end in ends for node in ast.walk(end) if isinstance(node, ast.Compare)]
        return _names(ends) - _names([*tests, ast.parse(self.roles.get("entry", ""))])


def parse_response(text: str, names: Names) -> SurvCall:
    refusal = ValueError(f"The response {names.decode(text)!r} cannot be used. {_FORMS}")
    try:
        node = ast.parse(text, mode="eval").body
    except SyntaxError:
        raise refusal from None
    if not (isinstance(node, ast.Call) and ast.unparse(node.func) == "Surv"):
        return SurvCall(text, "right", {"time": ast.unparse(node)})
    options = {option.arg: ast.unparse(option.value) for option in node.keywords}
    kind = options.pop("type", "right").strip("'")
    arguments = [ast.unparse(argument) for argument in node.args]
    # R's keywords, in the order of its positions.
    arguments += [options.pop(key) for key in ("time", "time2", "event") if key in options]
    if "entry" in options and len(arguments) == 2:
        arguments.insert(0, options.pop("entry"))
    roles = _ROLES.get(kind, {}).get(len(arguments))
    if options or roles is None:
        raise refusal
    return SurvCall(text, kind, dict(zip(roles, arguments, strict=True)))


def _names(trees: Sequence[ast.AST]) -> set[str]:
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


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

    def with_data(self, data: Data) -> tuple[str, pd.DataFrame]:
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
        arguments = [*self._arrays, *[f"type={self._type!r}"] * (self._type != "right")]
        return f"Surv({', '.join(arguments)}) ~ .", pd.DataFrame(columns, table.labels, copy=False)

"""Rewrites the terms in a file of format 1 or 2, so that they keep the meaning they were fitted in.

Those formats read a term as Python and pandas do: & and | bind tighter than comparisons, + on
booleans is "or", a number never equals text, and dates are in UTC. The columns' names stay.
"""

import ast
import re
from typing import Any, NamedTuple

import numpy as np

from jaxaft.design.interactions import plan_blocks
from jaxaft.design.language import syntax
from jaxaft.design.language.syntax import (
    Argument,
    Binary,
    Call,
    Literal,
    Member,
    Name,
    Node,
    Unary,
    Vector,
)

AS_IN_PANDAS = "as_in_pandas"
_LOGICAL, _NUMBER, _TEXT, _DATE, _UNKNOWN = "logical", "number", "text", "date", "unknown"
_SYMBOLS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//"},
    **{ast.Mod: "%", ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.USub: "-", ast.UAdd: "+", ast.Invert: "~"},
}
_OPERATOR_OF = {"np.add": "+", "np.multiply": "*", "np.negative": "-"}
_ON_LOGICALS = {("+", 2): "|", ("*", 2): "&", ("&", 2): "&", ("|", 2): "|"}
_ON_LOGICALS |= {("-", 1): "~", ("~", 1): "~"}
# A comparison with NaN was false, and is now refused.
_MAY_BE_NAN = re.compile(r"log|sqrt|arc|power|divide|nan| / \D|\*\* \S*\.")
_MODULES = "np.", "contr."
_GIVE_NUMBERS = "np.log", "np.exp", "np.sqrt", "log", "exp", "sqrt", "center", "scale"


class _Typed(NamedTuple):
    node: Node
    kind: str


class OldTerms:
    """The saved rows, where there are any, show each column's type."""

    def __init__(self, rows: dict[str, Any] | None) -> None:
        columns = rows["columns"] if rows else {}
        self._kinds = {name: _kind_of_column(values) for name, values in columns.items()}
        self.is_read_otherwise = False
        """Whether any text has changed."""

    def coding(self, record: dict[str, Any]) -> dict[str, Any]:
        old = record["formula"]
        new = {factor: self.rewrite(factor) for term in old for factor in term}
        # A logical was a number, where it now has a column for each value if it lacks a margin.
        logical = {f for f in new.keys() - record["levels"] if self._typed(f).kind == _LOGICAL}
        plan = plan_blocks(old, logical | record["levels"].keys())
        in_full = {factor for blocks in plan for block in blocks for factor, c in block if not c}
        for factor in logical & in_full:
            new[factor], self.is_read_otherwise = f"as.numeric({new[factor]})", True
        by_text = {
            name: {self.rewrite(text): value for text, value in record[name].items()}
            for name in ("levels", "memory")
        }
        return record | by_text | {"formula": tuple(tuple(map(new.get, term)) for term in old)}

    def rewrite(self, text: str) -> str:
        rewritten = syntax.write(self._typed(text).node)
        if rewritten == ast.unparse(ast.parse(text.strip())):
            return text
        self.is_read_otherwise = True
        return rewritten

    def _typed(self, text: str) -> _Typed:
        return self._convert(ast.parse(text.strip(), mode="eval").body)

    def _convert(self, node: ast.expr) -> _Typed:
        match node:
            case ast.Constant(bool() | None as value):
                return _Typed(Name(str(value)), _LOGICAL)
            case ast.Constant(int() | float() | str() as value):
                return _Typed(Literal(value), _TEXT if isinstance(value, str) else _NUMBER)
            case ast.List(items) | ast.Tuple(items):
                parts = [*map(self._convert, items)]
                kind, *others = {part.kind for part in parts} or {_UNKNOWN}
                bracket = "[" if isinstance(node, ast.List) else "("
                vector = Vector(tuple(part.node for part in parts), bracket)
                return _Typed(vector, _UNKNOWN if others else kind)
            case ast.UnaryOp(op, operand):
                return _operation(_SYMBOLS[type(op)], self._convert(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _operation(_SYMBOLS[type(op)], self._convert(left), self._convert(right))
            case ast.Attribute(ast.Attribute(owner, "dt"), name):
                dates = self._convert(owner).node
                dates = dates if name == "days" else _call("utc", dates)
                return _Typed(Member(dates, f"dt.{name}", None), _NUMBER)
            case ast.Call():
                return self._convert_call(node)
        return _Typed(Name(text := ast.unparse(node)), self._kinds.get(text, _UNKNOWN))

    def _convert_call(self, call: ast.Call) -> _Typed:
        given = [(None, value) for value in call.args] + [(k.arg, k.value) for k in call.keywords]
        parts = [self._convert(value) for _, value in given]
        arguments = tuple(Argument(n, p.node) for (n, _), p in zip(given, parts, strict=True))
        name = ast.unparse(call.func)
        if name in _OPERATOR_OF and not any(part.kind == _NUMBER for part in parts):
            return _operation(_OPERATOR_OF[name], *parts)
        function = call.func
        is_in_module = name.startswith(_MODULES) and "(" not in name
        if is_in_module or not isinstance(function, ast.Attribute):
            kind = parts[0].kind if name == "I" else _UNKNOWN
            return _Typed(Call(name, arguments), _NUMBER if name in _GIVE_NUMBERS else kind)
        owner, path = function.value, function.attr
        if isinstance(owner, ast.Attribute) and owner.attr in ("dt", "str"):
            path = f"{owner.attr}.{path}"
            owner = owner.value
        column = self._convert(owner)
        if path == "isin" and not _compare_alike(column, parts[0]):
            return _Typed(_call(AS_IN_PANDAS, Literal(path), column.node, parts[0].node), _LOGICAL)
        if path == "between" and column.kind in (_DATE, _UNKNOWN) and parts[0].kind == _TEXT:
            column = column._replace(node=_call("utc", column.node))
        is_test = path in ("isin", "between", "str.startswith")
        return _Typed(Member(column.node, path, arguments), _LOGICAL if is_test else _UNKNOWN)


def _operation(symbol: str, *parts: _Typed) -> _Typed:
    """In today's language where the types are known, and otherwise as pandas would do it."""
    kinds, nodes = {part.kind for part in parts}, [part.node for part in parts]
    as_in_pandas = _call(AS_IN_PANDAS, Literal(symbol), *nodes)

    def plain(symbol: str) -> Node:
        return Unary(symbol, *nodes) if len(nodes) == 1 else Binary(symbol, *nodes)

    if symbol in syntax.COMPARISONS:
        is_alike = _compare_alike(*parts) and (symbol in ("==", "!=") or _TEXT not in kinds)
        is_alike |= symbol not in ("==", "!=") and _NUMBER in kinds
        is_alike &= not _MAY_BE_NAN.search(syntax.write(plain(symbol)))
        return _Typed(plain(symbol) if is_alike else as_in_pandas, _LOGICAL)
    if (symbol, len(parts)) not in _ON_LOGICALS:
        return _Typed(plain(symbol), _NUMBER)
    if kinds == {_LOGICAL}:
        return _Typed(plain(_ON_LOGICALS[symbol, len(parts)]), _LOGICAL)
    if symbol in "+*-" and _NUMBER in kinds:
        return _Typed(plain(symbol), _NUMBER)
    return _Typed(as_in_pandas, _UNKNOWN)


def _compare_alike(left: _Typed, right: _Typed) -> bool:
    kinds = {_NUMBER if part.kind == _LOGICAL else part.kind for part in (left, right)}
    return kinds in ({_NUMBER}, {_TEXT})


def _kind_of_column(saved: Any) -> str:
    if not isinstance(saved, np.ndarray):
        is_text = all(isinstance(level, str) for level in saved["levels"])
        return _TEXT if is_text else _NUMBER
    return {"b": _LOGICAL, "M": _DATE}.get(saved.dtype.kind, _NUMBER)


def _call(function: str, *nodes: Node) -> Call:
    return Call(function, tuple(Argument(None, node) for node in nodes))

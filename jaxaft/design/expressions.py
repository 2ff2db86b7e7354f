"""Evaluates the expression inside a term.

Every function works row by row, or remembers what it took from the fitted data. So new data are
coded as the fitted data were.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import messages
from jaxaft.arrays import Flags
from jaxaft.design import gaps
from jaxaft.design.columns import as_series
from jaxaft.design.frame import Frame
from jaxaft.design.language import bases, factors, operators, parsing, syntax, values, vocabulary
from jaxaft.design.language.syntax import Binary, Call, Literal, Member, Name, Node, Unary, Vector
from jaxaft.design.limits import MAX_BASIS
from jaxaft.errors import DataWarning

_FAULTS = ArithmeticError, AttributeError, LookupError, TypeError, ValueError


class Interpreter:
    """`memory` holds what was taken from the fitted data, by the text of the call that took it."""

    def __init__(self, frame: Frame, memory: dict[str, Any], widest: int = MAX_BASIS) -> None:
        self._frame, self._memory, self._width = frame, memory, bases.Width(widest)
        self._gaps = gaps.Gaps(frame.gaps, self._operand)

    def __call__(self, expression: str) -> Any:
        if expression in self._frame.columns:
            return as_series(self._frame.columns[expression])
        return self._explained(self._value, expression)

    def lacking(self, expressions: Iterable[str]) -> Flags:
        """The rows in which a missing cell leaves some expression without a value."""
        rows = np.zeros(self._frame.rows, bool)
        for expression in expressions:
            rows |= self._explained(self._gaps, expression)
        return rows

    def _explained(self, work: Callable[[Node], Any], expression: str) -> Any:
        frame = self._frame
        try:
            with np.errstate(all="ignore"):
                return work(parsing.parse_expression(expression))
        except parsing.UnreadableError:
            reason = vocabulary.refusal(expression)
        except values.RowsError as error:
            where = frame.where(np.broadcast_to(error.rows, frame.rows))
            reason = str(error).replace("{rows}", where)
        except _FAULTS as error:
            reason = str(error)
        raise ValueError(f"{frame.show(expression)} cannot be evaluated. {reason}")

    def _value(self, node: Node) -> Any:
        constants = self._frame.names.constants
        match node:
            case Literal(value):
                return value
            case Vector(items):
                return [self._value(item) for item in items]
            case Name(name) if name in self._frame.columns:
                return as_series(self._frame.columns[name])
            case Name(name) if name in constants or name in vocabulary.CONSTANTS:
                return constants[name] if name in constants else vocabulary.CONSTANTS[name]
            case Unary(operator, operand):
                return operators.UNARY[operator](self._operand(operand))
            case Binary("%in%", left, right) if np.any(missing := self._gaps(left)):
                return operators.is_in(self._operand(left), self._operand(right)) & ~missing
            case Call("is.na", (syntax.Argument(_, inner),)) if np.any(
                missing := self._gaps(inner)
            ):
                return as_series(missing)
            case Call(name) if name in gaps.PARALLEL and self._gaps.skips_missing(node):
                return self._extreme_of_present(node)
            case Binary(operator, left, right):
                return operators.BINARY[operator](self._operand(left), self._operand(right))
            case Member(owner, path, None) if path in vocabulary.ATTRIBUTES:
                return vocabulary.ATTRIBUTES[path](self._operand(owner))
            case Member(owner, path, tuple(arguments)) if f".{path}" in vocabulary.FUNCTIONS:
                return self._call(f".{path}", (syntax.Argument(None, owner), *arguments), node)
            case Call("I", (syntax.Argument(None, inner),)):
                return self._value(inner)
            case Call(name, arguments) if name in vocabulary.FUNCTIONS:
                return self._call(name, arguments, node)
            case Call(name, arguments) if name in vocabulary.CONTRASTS:
                given = [(key, self._value(value)) for key, value in arguments]
                unnamed = tuple(value for key, value in given if key is None)
                return factors.Contrast(name, unnamed, tuple((k, v) for k, v in given if k))
            case Call(name):
                raise ValueError(vocabulary.refusal(f"{name}()"))
        raise ValueError(vocabulary.refusal(self._frame.names.decode(syntax.write(node))))

    def _operand(self, node: Node) -> Any:
        value = self._value(node)
        if isinstance(value, bases.Basis):
            raise ValueError("A spline or polynomial is a term of its own, or in an interaction.")
        return value.factor if isinstance(value, factors.Contrasted) else value

    def _call(self, name: str, arguments: tuple[syntax.Argument, ...], node: Node) -> Any:
        function, takes = vocabulary.FUNCTIONS[name], vocabulary.parameters(name)
        is_summary = name in vocabulary.SUMMARIES
        if is_summary and syntax.write(node) in self._memory:
            return self._memory[syntax.write(node)]
        unnamed, named = vocabulary.bind(name, [(k, self._operand(v)) for k, v in arguments])
        if not (is_summary or "state" in takes):
            return function(*unnamed, **named)

        key = syntax.write(node)
        if key not in self._memory:
            self._learn_from_other_rows(node, vocabulary.learns_from_all_rows(name))
        if is_summary:
            if key not in self._memory:
                x = values.floats(named.pop("x"))
                self._memory[key] = np.asarray(function(x[~np.isnan(x)], **named), float).tolist()
            return self._memory[key]
        named["state"] = self._memory.setdefault(key, {})
        result = function(**named, **({"width": self._width} if "width" in takes else {}))
        if isinstance(result, bases.Basis) and result.warning and not self._frame.is_fitted:
            messages.warn(f"{self._frame.names.decode(key)} {result.warning}", DataWarning)
        return result

    def _extreme_of_present(self, call: Call) -> Any:
        """pmin or pmax with na.rm=TRUE."""
        first, *others = (value for key, value in call.arguments if not key)
        result, is_missing = self._operand(first), self._gaps(first)
        for other in others:
            value, lacks = self._operand(other), self._gaps(other)
            both = vocabulary.FUNCTIONS[call.function](result, value)
            for rows, alone in ((lacks, result), (is_missing, value)):
                both = operators.where(as_series(rows), alone, both) if np.any(rows) else both
            result, is_missing = both, is_missing & lacks
        return result

    def _learn_from_other_rows(self, call: Node, from_all_rows: bool) -> None:
        source = self._frame.source
        if not (source and (frame := source(syntax.write(call), from_all_rows))):
            return
        if np.any(missing := Interpreter(frame, self._memory)._gaps.within(call)):
            frame = frame.take(~missing)
        # A fault in a row that is dropped anyway is none. The others are checked next.
        with suppress(values.RowsError):
            Interpreter(frame, self._memory)._value(call)


def evaluate_rows(expression: str, frame: Frame) -> NDArray:
    """A part of the response: one value for each row."""
    value = Interpreter(frame, {})(expression)
    value = value.factor if isinstance(value, factors.Contrasted) else value
    if not isinstance(value, pd.Series | int | float):
        raise ValueError(f"{frame.show(expression)} does not give one value for each row.")
    return np.broadcast_to(np.asarray(value), frame.rows)

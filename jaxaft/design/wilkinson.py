"""Expands the right-hand side of a formula into terms, as R reads Wilkinson and Rogers' notation.

Where R would silently lose something that was meant as arithmetic, the formula is refused.
"""

from collections.abc import Iterable
from itertools import chain, product
from typing import NoReturn

from jaxaft.design.language import syntax
from jaxaft.design.language.syntax import Binary, Call, Group, Literal, Name, Node, Unary
from jaxaft.design.limits import MAX_DEPTH, MAX_INTERACTION, most_columns
from jaxaft.design.names import Names

Factors = tuple[str, ...]
Terms = tuple[Factors, ...]
"""Each term's factors. The intercept is `CONSTANT`."""
CONSTANT = ("1",)
MARKERS = "offset", "strata", "cluster"
"""Calls that stand among the terms, but are not terms of the location."""
_OPERATORS = "+", "-", "*", "/", ":", "%in%", *syntax.POWERS
# Most pairs of two large sets of terms are repeats, but each must still be looked at.
_PAIRS_A_TERM = 100
_Set = dict[frozenset[str], Factors]
"""Terms in order, each as it was first written."""


def expand(node: Node, names: Names, dot: list[str]) -> Terms:
    """The terms, the simplest first. '.' stands for the columns in `dot`."""
    terms, intercept = _Expander(names, dot).sum(node)
    return (*([] if intercept is False else [CONSTANT]), *sorted(terms.values(), key=len))


class _Expander:
    def __init__(self, names: Names, dot: list[str]) -> None:
        self._names, self._dot, self._has_dot = names, dot, False
        self._most = most_columns(len(names.columns))

    def sum(self, node: Node) -> tuple[_Set, bool | None]:
        """The terms; and whether there is an intercept, if the text says."""
        # A long sum leans left, and recursion would overflow the stack.
        parts = []
        while isinstance(node, Binary) and node.operator in ("+", "-"):
            parts.append((node.operator, node.right))
            node = node.left
        terms: _Set = {}
        found: _Set
        says: bool | None
        intercept = None
        before = None
        for sign, part in [("+", node), *reversed(parts)]:
            while isinstance(part, Unary) and part.operator in ("+", "-"):
                sign, part = "+" if part.operator == sign else "-", part.operand
            if isinstance(part, Literal) and part.value in (0, 1):
                found, says = {}, part.value == 1
            elif isinstance(part, Literal) and before:
                _refuse_arithmetic(Binary(sign, before, part), "has no meaning")
            elif isinstance(part, Group) and part.bracket == "(" and self._joins_terms(part.inner):
                found, says = self.sum(part.inner)
            else:
                found, says = self._term(part), None
            intercept = intercept if says is None else says == (sign == "+")
            if sign == "+":
                terms |= {key: term for key, term in found.items() if key not in terms}
                self._check_count(len(terms))
            else:
                removal = Binary("-", before, part) if before else Unary("-", part)
                self._remove(terms, found, removal)
            before = None if isinstance(part, Literal) else part
        return terms, intercept

    def _remove(self, terms: _Set, leaving: _Set, node: Node) -> None:
        for key, (factor, *others) in leaving.items():
            if factor.startswith("offset("):
                raise ValueError("An offset cannot be removed with '-'. For minus x, offset(-x).")
            if not (others or self._has_dot or any(factor in term for term in terms)):
                _refuse_arithmetic(node, "takes out a term that is not there")
            terms.pop(key, None)

    def _term(self, node: Node) -> _Set:
        match node:
            case Name(".", False):
                self._has_dot = True
                return self._set((name,) for name in self._dot)
            case Literal():
                raise ValueError(
                    f"{_shown(node)} is not a term: only 0 and 1 are, for the intercept. "
                    "Arithmetic goes inside I(), and a column's name takes no quotes."
                )
            case Binary(operator) if operator in _OPERATORS:
                if _length_of_chain(node) > MAX_DEPTH:
                    raise syntax.too_deep()
                return self._join(node)
            case Binary() | Unary():
                _check_bare_test(node)
            case Group(inner, "("):
                _check_not_random_effect(inner)
        return self._set([(self._factor(node),)])

    def _operand(self, node: Node, whole: Node) -> _Set:
        is_negated = isinstance(node, Unary) and node.operator == "-"
        if is_negated or isinstance(_ungrouped(node), Literal):
            _refuse_arithmetic(whole, "has no meaning")
        terms, intercept = self.sum(node)
        if intercept is not None:
            _refuse_arithmetic(whole, "has a 0 or 1 inside an interaction")
        return terms

    def _join(self, node: Binary) -> _Set:
        if node.operator == "%in%" and not self._names_terms(node.right):
            _refuse_arithmetic(node, "nests one term in another")
        left = self._operand(node.left, node)
        if node.operator in syntax.POWERS:
            return self._power(left, node)
        right = self._operand(node.right, node)
        if len(left) == 1 and left.keys() == right.keys():
            _refuse_arithmetic(node, "is just the one term")
        if node.operator == "%in%":
            return self._cross(left, self._merged(right))
        if node.operator == "/":
            return self._set(chain(left.values(), self._cross(self._merged(left), right).values()))
        crossed = self._cross(left, right)
        margins = [*left.values(), *right.values()] if node.operator == "*" else []
        return self._set(chain(margins, crossed.values()))

    def _power(self, base: _Set, node: Binary) -> _Set:
        order = _ungrouped(node.right)
        if len(base) < 2 and not self._has_dot:
            _refuse_arithmetic(node, "is just the one term")
        if not (isinstance(order, Literal) and isinstance(order.value, int) and order.value > 0):
            _refuse_arithmetic(node, "needs a whole order of interaction")
        terms = base
        for _ in range(order.value - 1):
            terms, before = self._cross(terms, base), terms
            if len(terms) == len(before):
                break
        return terms

    def _cross(self, left: _Set, right: _Set) -> _Set:
        self._check_count(len(left) * len(right) // _PAIRS_A_TERM)
        return self._set(a + b for a, b in product(left.values(), right.values()))

    def _merged(self, terms: _Set) -> _Set:
        return self._set([tuple(chain(*terms.values()))] if terms else [])

    def _set(self, terms: Iterable[Factors]) -> _Set:
        found: _Set = {}
        for term in terms:
            if (key := frozenset(term)) not in found:
                found[key] = tuple(dict.fromkeys(term))
                self._check_count(len(found))
            if len(key) > MAX_INTERACTION:
                raise ValueError(
                    f"An interaction has more than {MAX_INTERACTION} variables, which is the "
                    "limit. Write (a + b + c)^2 for the interactions of pairs alone."
                )
        return found

    def _check_count(self, terms: int) -> None:
        if terms > self._most:
            raise ValueError(
                f"The formula has more than {self._most:,} terms, which is the limit. Ask for "
                "fewer interactions: (a + b + c)^2 has those of pairs alone."
            )

    def _joins_terms(self, node: Node) -> bool:
        if isinstance(node, Binary) and node.operator == "%in%":
            return self._names_terms(node.right)
        if isinstance(node, Binary | Unary):
            return node.operator in _OPERATORS
        return isinstance(node, Group | Literal | Name)

    def _names_terms(self, node: Node) -> bool:
        """Whether what follows %in% could be terms to nest in, and is not a list of values."""
        match _ungrouped(node):
            case Literal() | syntax.Vector() | Call("c" | "seq") | Binary(":", Literal()):
                return False
            case Name(text):
                return text not in self._names.constants
        return True

    def _factor(self, node: Node) -> str:
        names, node = self._names, syntax.without_groups(node)
        is_marker = isinstance(node, Call) and node.function in MARKERS
        resolved = syntax.map_children(node, names.resolve) if is_marker else names.resolve(node)
        text = syntax.write(resolved)
        check_uses_column(node, text, names, may_be_constant=text.startswith("offset("))
        return text


def check_uses_column(node: Node, text: str, names: Names, *, may_be_constant: bool) -> None:
    """A variable that stands where a column should is most likely a column that the data lack."""
    if names.positions(text):
        return
    for part in syntax.walk(node):
        if isinstance(part, Name) and (part.text in names.constants or not may_be_constant):
            names.column(part.text)
    if not may_be_constant:
        raise ValueError(f"The term {text} uses no column of the data.")


def _check_bare_test(node: Binary | Unary) -> None:
    """Outside brackets, R reads `sex + age > 60` as one test of a sum."""
    for side in (node.operand,) if isinstance(node, Unary) else (node.left, node.right):
        if isinstance(side, Binary) and side.operator in _OPERATORS:
            raise ValueError(
                f"R would read {_shown(node)!r} as one test. Put a test inside I(), as in "
                "sex + I(age > 60)."
            )
    _check_not_random_effect(node)


def _check_not_random_effect(node: Node) -> None:
    match _ungrouped(node):
        case Binary("|", left, right) if not all(map(_is_test, (left, right))):
            raise ValueError(
                f"{_shown(node)!r} cannot be used: there are no random effects or groups by '|'. "
                "Write cluster(id) for dependent rows, or I(a | b) for either of two flags."
            )


def _is_test(node: Node) -> bool:
    node = _ungrouped(node)
    tests = *syntax.COMPARISONS, "&", "|", "!", "%in%"
    return isinstance(node, Binary | Unary) and node.operator in tests


def _length_of_chain(node: Node) -> int:
    """The parser does not recurse along a:b:c, so it has not bounded this."""
    length = 0
    while isinstance(node, Binary):
        node, length = node.left, length + 1
    return length


def _ungrouped(node: Node) -> Node:
    return _ungrouped(node.inner) if isinstance(node, Group) else node


def _shown(node: Node) -> str:
    return syntax.write(syntax.without_groups(node))


def _refuse_arithmetic(node: Node, reading: str) -> NoReturn:
    shown = _shown(node)
    raise ValueError(
        f"Among terms, {shown} {reading}, since the operators there join terms. To compute it, "
        f"write I({shown})."
    )

"""Parses formula text into a response, terms, offsets, strata and clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jaxaft.design import caller
from jaxaft.design.language import parsing, syntax
from jaxaft.design.language.syntax import Call, Name, Node
from jaxaft.design.names import Names, may_be_variable
from jaxaft.design.surv import SurvCall, parse_response
from jaxaft.design.wilkinson import CONSTANT, Terms, expand

_EXAMPLE = "'Surv(time, status == 2) ~ age + sex'"
_NOT_OF_SCALE = "offset", "cluster"


@dataclass(frozen=True)
class ParsedFormula:
    """A formula in which stand-ins have replaced the column names."""

    names: Names
    response: SurvCall
    terms: Terms
    offsets: tuple[str, ...]
    strata: str | None
    cluster: str | None
    """The name of the column in cluster()."""
    scale_terms: Terms
    """The terms of log σ; none if it is one number."""

    @property
    def expressions(self) -> list[str]:
        """All that a prediction evaluates."""
        factors = (factor for term in self.terms + self.scale_terms for factor in term)
        return list(dict.fromkeys([*factors, *self.offsets]))

    @property
    def markers(self) -> list[str]:
        return markers(self.offsets, self.strata, self.cluster, self.names)


def parse(
    formula: str, scale: str | None, columns: tuple[str, ...], reserved: tuple[str, ...]
) -> ParsedFormula:
    """'.' leaves out the columns of the response, offsets and clusters, and the `reserved` ones."""
    variables = caller.read_variables((_names_in(formula) | _names_in(scale)) - set(columns))
    # 1, 1.0 and True are equal as keys, but not as levels.
    return _parse(formula, scale, columns, reserved, tuple(variables.items()), repr(variables))


@lru_cache(maxsize=64)
def _names_in(text: str | None) -> frozenset[str]:
    sides = () if text is None else filter(None, parsing.parse_formula(text))
    names = (node.text for side in sides for node in syntax.walk(side) if isinstance(node, Name))
    return frozenset(filter(may_be_variable, names))


# Parsing takes longer than a small fit.
@lru_cache(maxsize=32)
def _parse(
    formula: str,
    scale: str | None,
    columns: tuple[str, ...],
    reserved: tuple[str, ...],
    variables: tuple[tuple[str, Any], ...],
    _types: str,
) -> ParsedFormula:
    names, (left, right) = Names(columns, dict(variables)), parsing.parse_formula(formula)
    if left is None:
        raise ValueError(f"The formula {formula!r} needs a response and a '~', as in {_EXAMPLE}.")
    response = parse_response(left, names)
    set_aside = " ".join([response.text, *_offsets_and_clusters(right, names)])
    taken = {*names.positions(set_aside), *map(columns.index, reserved)}
    dot = [name for position, name in enumerate(names.stand_ins) if position not in taken]

    terms, offsets = _extract(expand(right, names, dot), "offset", names)
    terms, groups = _extract(terms, "strata", names)
    terms, clusters = _extract(terms, "cluster", names)
    if len(clusters) > 1 or not all(map(names.is_column, clusters)):
        raise ValueError("A formula takes one cluster(), with just the name of a column inside.")
    strata = f"strata({', '.join(dict.fromkeys(groups))})" if groups else None
    scale_terms = _parse_scale(scale, names, dot) if scale else ((strata,),) if strata else ()
    cluster = names.decode(clusters[0]) if clusters else None
    return ParsedFormula(names, response, terms, offsets, strata, cluster, scale_terms)


def _parse_scale(scale: str, names: Names, dot: list[str]) -> Terms:
    response, right = parsing.parse_formula(scale)
    terms = expand(right, names, dot)
    has_marker = any(_is_call(f, name) for term in terms for f in term for name in _NOT_OF_SCALE)
    if response is not None or CONSTANT not in terms or has_marker:
        raise ValueError(
            f"scale={scale!r} cannot be used. Give terms with an intercept and no response, "
            "offset or cluster, as in scale='~ sex'."
        )
    return () if terms == (CONSTANT,) else terms


def parse_terms(text: str, names: Names) -> Terms:
    """Of a right-hand side that has no '.'."""
    return expand(parsing.parse_formula(text)[1], names, dot=[])


def markers(
    offsets: Iterable[str], strata: str | None, cluster: str | None, names: Names
) -> list[str]:
    """The encoded calls that stand beside the terms."""
    calls = [*(f"offset({offset})" for offset in offsets), strata]
    return [*filter(None, calls), *([f"cluster({names.column(cluster)})"] if cluster else [])]


def spell(response: str, terms: Terms, calls: list[str], names: Names) -> str:
    """The formula of these encoded parts."""
    right = [":".join(map(_as_term, term)) for term in terms if term != CONSTANT]
    right = (right or ["1"]) if CONSTANT in terms else ["0", *right]
    return names.decode(f"{response} ~ {' + '.join(right + calls)}", quoted=True)


def _as_term(factor: str) -> str:
    has_operator = isinstance(parsing.parse_expression(factor), syntax.Unary | syntax.Binary)
    return f"{{{factor}}}" if has_operator else factor


def _offsets_and_clusters(right: Node, names: Names) -> list[str]:
    calls = (node for node in syntax.walk(right) if isinstance(node, Call))
    markers = (call for call in calls if call.function in ("offset", "cluster"))
    return [names.encode(argument.value) for call in markers for argument in call.arguments]


def _is_call(factor: str, function: str) -> bool:
    return factor.startswith(f"{function}(")


def _extract(terms: Terms, function: str, names: Names) -> tuple[Terms, tuple[str, ...]]:
    """The other terms, and the arguments of those that call this function."""
    others: list[tuple[str, ...]] = []
    arguments: list[str] = []
    for term in terms:
        if not any(_is_call(factor, function) for factor in term):
            others.append(term)
            continue
        match parsing.parse_expression(term[0]):
            case Call(_, given) if (
                len(term) == 1
                and (len(given) == 1 or function == "strata")
                and not any(argument.name for argument in given)
            ):
                arguments += (syntax.write(argument.value) for argument in given)
            case _:
                raise ValueError(
                    f"{names.decode(':'.join(term))!r} cannot be used. Write {function}(x) as a "
                    "term of its own."
                )
    return tuple(others), tuple(arguments)

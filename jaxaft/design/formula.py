"""Parses formula text into a response, terms, offsets and strata."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from jaxaft.design.names import Names
from jaxaft.design.surv import SurvCall, parse_response

_EXAMPLE = "'Surv(time, status == 2) ~ age + sex'"
Terms = tuple[tuple[str, ...], ...]
"""Each term's factors. The intercept is `CONSTANT`."""
CONSTANT = ("1",)


@dataclass(frozen=True)
class ParsedFormula:
    """A formula in which stand-ins have replaced the column names."""

    names: Names
    response: SurvCall
    terms: Terms
    offsets: tuple[str, ...]
    strata: str | None
    scale_terms: Terms
    """The terms of log σ; none if it is one number."""

    @property
    def covariates(self) -> str:
        """All the text that a prediction evaluates."""
        factors = (factor for term in self.terms + self.scale_terms for factor in term)
        return " ".join([*factors, *self.offsets])


# Parsing takes longer than a small fit.
@lru_cache(maxsize=32)
def parse(
    formula: str, scale: str | None, columns: tuple[str, ...], reserved: tuple[str, ...]
) -> ParsedFormula:
    """'.' leaves out the columns of the response and of offsets, and the `reserved` ones."""
    names = Names(columns)
    left, tilde, right = names.encode(formula).partition("~")
    # A tilde inside Surv(...) negates a flag.
    while tilde and left.count("(") > left.count(")") and "~" in right:
        rest, tilde, right = right.partition("~")
        left += "~" + rest
    if not (tilde and left.strip()):
        raise ValueError(f"The formula {formula!r} needs a response and a '~', as in {_EXAMPLE}.")
    response = parse_response(left.strip(), names)

    offset_text = " ".join(
        token.token for token in _tokens(right) if _is_call(token.token, "offset")
    )
    taken = {*names.positions(f"{left} {offset_text}"), *map(columns.index, reserved)}
    dot = [name for position, name in enumerate(names.stand_ins) if position not in taken]
    terms, offsets = _extract(parse_terms(right, names, dot), "offset", names)
    terms, groups = _extract(terms, "strata", names)
    strata = f"strata({', '.join(groups)})" if groups else None
    scale_terms: Terms = ((strata,),) if strata else ()
    if scale is not None:
        before, _, after = names.encode(scale).rpartition("~")
        scale_terms = parse_terms(after, names, dot)
        if before.strip() or CONSTANT not in scale_terms:
            raise ValueError(
                f"scale={scale!r} cannot be used. Give terms with an intercept and no response, "
                "as in scale='~ sex'."
            )
        scale_terms = () if scale_terms == (CONSTANT,) else scale_terms
    return ParsedFormula(names, response, terms, offsets, strata, scale_terms)


def parse_terms(text: str, names: Names, dot: list[str]) -> Terms:
    """Parse an encoded right-hand side, in which '.' stands for the columns in `dot`."""
    shown = names.decode(text).strip()
    try:
        terms = Formula(text, _context={"__formulaic_variables_available__": dot})
    except (FormulaicError, SyntaxError) as error:
        reason = names.decode(str(error)).splitlines()[0]
        raise ValueError(f"The terms {shown!r} cannot be read: {reason}") from None
    if not isinstance(terms, SimpleFormula):
        raise ValueError(f"The terms {shown!r} have a '~' or '|'. Join terms with +, : or *.")
    for token in _tokens(text):
        if (
            token.kind is token.Kind.NAME
            and token.token != "."
            and not names.is_column(token.token)
        ):
            raise ValueError(f"The data have no column {token.token!r}.")
        if token.kind is token.Kind.PYTHON and re.search(r"\^\s*[\d(]", token.token):
            raise ValueError(
                f"In {names.decode(token.token)}, ^ would be Python's bitwise operator. "
                "Write ** for a power."
            )
    return tuple(tuple(factor.expr for factor in term.factors) for term in terms)


def spell(
    response: str, terms: Terms, offsets: Iterable[str], strata: str | None, names: Names
) -> str:
    """The formula of these encoded parts, which has an intercept."""
    right = [":".join(term) for term in terms if term != CONSTANT] or ["1"]
    right += [*(f"offset({offset})" for offset in offsets), *filter(None, [strata])]
    return names.decode(f"{response} ~ {' + '.join(right)}", quoted=True)


def _tokens(text: str) -> list:
    try:
        return list(tokenize(text))
    except FormulaicError:
        # `parse_terms` reports it.
        return []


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
        match ast.parse(term[0], mode="eval").body:
            case ast.Call(ast.Name(), args, []) if len(term) == 1 and (
                len(args) == 1 or (args and function == "strata")
            ):
                arguments += map(ast.unparse, args)
            case _:
                raise ValueError(
                    f"{names.decode(':'.join(term))!r} cannot be used. Write {function}(x) as a "
                    "term of its own."
                )
    return tuple(others), tuple(arguments)

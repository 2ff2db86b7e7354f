"""Parses formula text into a response and terms."""

import ast
import re
from dataclasses import dataclass

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from jaxaft.design.names import Names

_EXAMPLE = "'Surv(time, status == 2) ~ age + sex'"


@dataclass(frozen=True)
class ParsedFormula:
    """A formula in which stand-ins have replaced the column names."""

    time: str
    event: str | None
    terms: SimpleFormula

    @property
    def response(self) -> str:
        return f"{self.time} {self.event or ''}"

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(factor.expr for term in self.terms for factor in term.factors))


def parse(formula: str, names: Names) -> ParsedFormula:
    if not isinstance(formula, str):
        raise TypeError(f"The formula comes first, as text such as {_EXAMPLE}.")
    response, tilde, terms = names.encode(formula).partition("~")
    # A tilde inside Surv(...) negates a flag.
    while tilde and response.count("(") > response.count(")") and "~" in terms:
        rest, tilde, terms = terms.partition("~")
        response += "~" + rest
    if not (tilde and response.strip()):
        raise ValueError(f"The formula {formula!r} needs a response and a '~', as in {_EXAMPLE}.")
    time, event = _parse_response(response.strip(), names)
    in_response = names.positions(response)
    others = [name for position, name in enumerate(names.stand_ins) if position not in in_response]
    return ParsedFormula(time, event, parse_terms(terms, names, dot=others))


def parse_terms(text: str, names: Names, dot: list[str]) -> SimpleFormula:
    """Parse an encoded right-hand side, in which '.' stands for the columns in `dot`."""
    shown = names.decode(text).strip()
    try:
        terms = Formula(text, _context={"__formulaic_variables_available__": dot})
    except (FormulaicError, SyntaxError) as error:
        reason = names.decode(str(error)).splitlines()[0]
        raise ValueError(f"The terms {shown!r} cannot be read: {reason}") from None
    if not isinstance(terms, SimpleFormula):
        raise ValueError(f"The terms {shown!r} have a '~' or '|'. Join terms with +, : or *.")
    for token in tokenize(text):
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
    return terms


def _parse_response(text: str, names: Names) -> tuple[str, str | None]:
    refusal = ValueError(
        f"The response {names.decode(text)!r} cannot be used. Write Surv(time, event) for "
        "right-censored times, or a bare column if nothing is censored."
    )
    try:
        node = ast.parse(text, mode="eval").body
    except SyntaxError:
        raise refusal from None
    if not (isinstance(node, ast.Call) and ast.unparse(node.func) == "Surv"):
        return ast.unparse(node), None
    arguments: dict[str | None, ast.expr] = dict(zip(("time", "event"), node.args, strict=False))
    arguments |= {argument.arg: argument.value for argument in node.keywords}
    given = len(node.args) + len(node.keywords)
    if given != len(arguments) or set(arguments) not in ({"time"}, {"time", "event"}):
        raise refusal
    event = arguments.get("event")
    return ast.unparse(arguments["time"]), None if event is None else ast.unparse(event)

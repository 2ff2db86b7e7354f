"""Turns a list of formulas into one that holds them all, and each one's subset of its terms."""

from collections.abc import Sequence

import numpy as np

from jaxaft.arrays import Flags
from jaxaft.design.formula import ParsedFormula, parse, spell
from jaxaft.design.options import Options
from jaxaft.design.specification import Specification
from jaxaft.design.tables import Table, Tabular
from jaxaft.design.wilkinson import CONSTANT


class FormulaList:
    def __init__(self, formulas: Sequence[str], data: Tabular, options: Options) -> None:
        if len(formulas) < 2 or not all(isinstance(formula, str) for formula in formulas):
            raise ValueError("A list of candidates needs two or more formulas, each as text.")
        names = tuple(Table(data).names)
        self._formulas = formulas
        self._parsed = [parse(text, None, names, options.reserved(names)) for text in formulas]
        for text, parsed in zip(formulas, self._parsed, strict=True):
            is_alike = _fixed_parts(parsed) == _fixed_parts(self._parsed[0])
            if not is_alike or CONSTANT not in parsed.terms:
                raise ValueError(
                    "The candidates must all have an intercept and the same response, offsets, "
                    f"strata and clusters, but {text!r} does not. The first is {formulas[0]!r}."
                )

    @property
    def union(self) -> str:
        first = self._parsed[0]
        terms = {frozenset(term): term for parsed in self._parsed for term in parsed.terms}
        return spell(first.response.text, tuple(terms.values()), first.markers, first.names)

    def subsets(self, spec: Specification) -> Flags:
        """A row of flags for each different model."""
        rows = []
        for text, parsed in zip(self._formulas, self._parsed, strict=True):
            own = set(map(frozenset, parsed.terms))
            rows.append([term.factors in own for term in spec.terms])
            for margin in spec.terms:
                if margin.factors not in own and any(margin.factors < term for term in own):
                    raise ValueError(
                        f"{text!r} has an interaction without its margin {margin.name!r}, which "
                        "another candidate has. Add the margin."
                    )
        return np.unique(rows, axis=0)


def _fixed_parts(parsed: ParsedFormula) -> tuple:
    return parsed.response.type, parsed.response.roles, sorted(parsed.markers)

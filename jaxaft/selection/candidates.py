"""Which subsets of the terms are models."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import combinations, product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jaxaft.design import Specification, Term

Flags = NDArray[np.bool_]
Tally = Counter[tuple[int, int]]


class Candidates:
    """The subsets that hold the kept terms and each interaction's margins, up to `max_terms`.

    A subset is a row of flags, one per term. Margins come before their interactions.
    """

    def __init__(self, widths: NDArray[np.intp], holds: Flags, keep: Flags, max_terms: int) -> None:
        self.widths = widths
        self.holds = holds
        """`holds[i, j]`: term j is term i or an interaction that has it as a margin."""
        self.kept: Flags = holds @ keep
        self.max_terms = min(max_terms, len(widths))
        self.term_of_column = np.repeat(np.arange(len(widths)), widths)
        self.full_size = 1 + int(widths.sum())

        tally = self._tally()
        self.count = sum(tally.values())
        self.sizes = np.unique([int(self.size(self.kept)) + width for _, width in tally])
        """The sizes that some candidate has."""

    @classmethod
    def of(cls, spec: Specification, keep: Iterable[str], max_terms: int | None) -> Self:
        terms = spec.terms
        _check_margins(spec)
        kept = np.zeros(len(terms), bool)
        kept[[spec.find_term(name) for name in keep]] = True
        holds = np.array([[a.factors <= b.factors for b in terms] for a in terms])
        widths = np.array([len(term.columns) for term in terms])
        candidates = cls(widths, holds, kept, len(terms) if max_terms is None else max_terms)
        if candidates.kept.sum() > candidates.max_terms:
            raise ValueError(
                f"keep= holds {candidates.kept.sum()} terms, margins included, but max_terms="
                f"{max_terms} counts those too. Raise max_terms or keep fewer."
            )
        return candidates

    def size(self, subsets: Flags) -> NDArray[np.intp]:
        """The number of location columns, the intercept included."""
        # NumPy multiplies floats far faster than integers.
        return 1 + (subsets.astype(np.float32) @ self.widths.astype(np.float32)).astype(np.intp)

    def _tally(self) -> Tally:
        """How many candidates add each (number of terms, number of columns) to the kept terms."""
        room = self.max_terms - int(self.kept.sum())
        above = [frozenset(np.flatnonzero(row).tolist()) for row in self.holds]
        related = [frozenset(np.flatnonzero(row).tolist()) for row in self.holds | self.holds.T]

        def combine(first: Tally, second: Tally, room: int) -> Tally:
            both: Tally = Counter()
            for (a, count_a), (b, count_b) in product(first.items(), second.items()):
                if a[0] + b[0] <= room:
                    both[a[0] + b[0], a[1] + b[1]] += count_a * count_b
            return both

        @cache
        def tally(terms: frozenset[int], room: int) -> Tally:
            total = Counter({(0, 0): 1})
            # Groups of terms that share no margin are chosen independently.
            while terms and room > 0:
                first = min(terms)
                group, grown = frozenset[int](), frozenset([first])
                while grown != group:
                    group, grown = grown, terms & frozenset().union(*(related[i] for i in grown))
                alone = Counter({(1, int(self.widths[first])): 1})
                with_first = combine(alone, tally(group - {first}, min(room, len(group)) - 1), room)
                without = group - above[first]
                total = combine(total, with_first + tally(without, min(room, len(without))), room)
                terms -= group
            return total

        return tally(frozenset(np.flatnonzero(~self.kept).tolist()), room)


def _check_margins(spec: Specification) -> None:
    """Refuse interactions whose coding leans on one another, so that neither can leave alone."""
    present = {term.factors for term in spec.terms}

    def spans(term: Term, shared: frozenset[str]) -> bool:
        return term.factors - shared <= term.categorical

    for a, b in combinations([term for term in spec.terms if len(term.factors) > 1], 2):
        shared = a.factors & b.factors
        if shared and shared not in present and spans(a, shared) and spans(b, shared):
            margin = spec.names.decode(":".join(sorted(shared)))
            raise ValueError(
                f"The terms {a.name!r} and {b.name!r} both contain the effect of {margin!r}, so "
                f"one cannot be dropped without the other changing. Add {margin!r} to the formula."
            )

"""What each term adds to a model's size under clusters or sampling weights: its design effect."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np

from jaxaft import core
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.design import Design
from jaxaft.errors import FitError
from jaxaft.estimators import Likelihood
from jaxaft.estimators.design_effects import Effects

UNIT = 0.25
"""Sizes are multiples of this, so that the search can count them in whole numbers."""
# The search's time grows with the number of different sizes. Past this, charges get fewer digits.
_MOST_SIZES = 512
# With fewer events for each column, the largest model's sandwich is far too small.
_EVENTS_A_COLUMN = 2


class Charges(NamedTuple):
    terms: Floats
    scale: float
    """For each parameter of σ, where distributions compete."""
    shape: float
    noise: float

    @classmethod
    def of(cls, design: Design, dists: tuple[core.Distribution, ...]) -> Self:
        spec = design.spec
        each = [_effects(design, dist) for dist in dists or (core.LogNormal(),)]
        effects = Effects.shared(each, len(spec.terms)).completed()
        widths = np.array([len(term.columns) for term in spec.terms])
        # A column that is independent of everything has Kish's effect, from the weights alone.
        noise = np.mean(design.weights**2) if spec.weight_kind == "sampling" else 1
        others = np.round(np.array([effects.scale, effects.shape, noise]) / UNIT) * UNIT
        return cls(_rounded(effects.terms * widths), *others.tolist())


def in_units(sizes: Floats | float) -> Integers:
    return np.round(np.asarray(sizes) / UNIT).astype(np.intp)


def tempered(delta: Floats, differs: Flags, effects: Floats) -> Floats:
    """Models' excess criteria, with each term's share divided by that term's design effect.

    A likelihood ratio counts a cluster's rows as so many separate pieces of evidence. `differs`
    says by model which terms it has otherwise than the best.
    """
    shares = np.linalg.lstsq(differs.astype(float), delta)[0]
    mean_effect = (differs @ effects).clip(1) / differs.sum(axis=1).clip(1)
    return (differs @ (shares / effects) + (delta - differs @ shares) / mean_effect).clip(0)


def _effects(design: Design, dist: core.Distribution) -> Effects:
    """From the largest model; and for a term that it does not show, from that term's own model."""
    terms = design.spec.terms
    has_room = design.times.bounds_location_above.sum() >= _EVENTS_A_COLUMN * design.x.shape[1]
    effects = _fitted_effects(design, dist) if has_room else None
    effects = effects or Effects(np.nan, np.full(len(terms), np.nan), np.nan, np.nan)
    for place in np.flatnonzero(~np.isfinite(effects.terms)).tolist():
        needed = [i for i, term in enumerate(terms) if term.factors <= terms[place].factors]
        own = _fitted_effects(design.subset(set(needed)), dist)
        effects.terms[place] = own.terms[needed.index(place)] if own else np.nan
    # A term with a column for each cluster cannot be told from the clusters' own noise.
    effects.terms[np.isinf(effects.terms)] = design.spec.n / (design.spec.clusters or 1)
    return effects


def _fitted_effects(design: Design, dist: core.Distribution) -> Effects | None:
    try:
        return Effects.of(Likelihood(dist).fit(design).model, design)
    except FitError:
        return None


def _rounded(charges: Floats) -> Floats:
    """To quarters, and large ones to a few binary digits, which is finer than their own error."""
    for least, digits in product((UNIT, 2 * UNIT, 4 * UNIT), (3, 2, 1)):
        step = np.maximum(2 ** (np.floor(np.log2(charges)) - digits), least)
        rounded, sums = np.round(charges / step) * step, 1
        for units in in_units(rounded).tolist():
            sums |= sums << units
        if sums.bit_count() <= _MOST_SIZES:
            break
    return rounded

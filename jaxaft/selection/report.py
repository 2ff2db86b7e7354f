"""The report, in words that need no knowledge of the method."""

from collections.abc import Iterator
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from jaxaft.core import Status
from jaxaft.design import messages
from jaxaft.regression.stationarity import stationarity_notes
from jaxaft.selection.candidates import Flags
from jaxaft.selection.envelopes import Envelopes

if TYPE_CHECKING:
    from jaxaft.selection.result import Model, Selection

_LISTED_MODELS = 5
_ENDINGS = {
    Status.UNBOUNDED: "had an unbounded likelihood (an exact fit to the events) and took no part",
    Status.NOT_CONVERGED: "did not converge and took no part",
    Status.SHAPE_AT_LIMIT: "ended with the shape Q at the end of its range, and ranked there",
}


def report(sel: "Selection") -> str:
    resampled = sel._resampled if sel._resampled and sel._resampled.usable else None
    blocks = (
        _heading(sel),
        _choice(sel),
        _comparison(sel, resampled),
        _stable_models(sel) if resampled else [],
        [messages.wrap(note, "- ", "  ") for note in _notes(sel)],
    )
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def _heading(sel: "Selection") -> Iterator[str]:
    kind = f"{sel.dist.name} accelerated failure time model" if sel.dist else None
    yield f"Model selection: {kind or 'least squares on the log scale'}"
    yield messages.wrap(sel._spec.title)
    counts = [
        sel._spec.sample_size(with_events=sel.dist is not None),
        messages.count(len(sel.terms), "term"),
        messages.count(sel.candidates, "candidate model"),
    ]
    if sel._resampled:
        source = "your weights" if sel._seed is None else f"seed {sel._seed}"
        counts.append(f"{messages.count(sel._resampled.replicates, 'resample')} ({source})")
    yield from map(messages.wrap, [", ".join(counts), *sel._spec.sampling_lines])


def _choice(sel: "Selection") -> Iterator[str]:
    models, start, stop = sel._original.segments
    (winner,) = np.flatnonzero(sel._original.winners(sel.lambda_max))
    end = min(stop[winner], sel.lambda_max)
    yield messages.wrap(f"The selection curve chooses: {_spell(sel.model)}", rest="    ")
    yield ""
    text = (
        "Each model pays a penalty λ for each coefficient, so a higher λ favours fewer terms. "
        f"Between λ = 0 and {sel.lambda_max:.2f}, this model is the best over the longest stretch "
        f"(its cathetus), from {start[winner]:.2f} to {end:.2f}."
    )
    if end == sel.lambda_max:
        is_smallest = (models.terms[winner] == sel._kept).all()
        text += " That stretch is cut off by the end of the range, λmax, so " + (
            "its length depends on lambda_max=, and a lower one could choose more terms."
            if is_smallest
            else "another lambda_max= could change the choice."
        )
    yield messages.wrap(
        f"{text} AIC and BIC each use a single λ. The curve asks for stronger evidence than "
        "either, and can miss effects that are real but weak."
    )


def _comparison(sel: "Selection", resampled: Envelopes | None) -> Iterator[str]:
    models = sel._original.segments.models
    chosen = [np.flatnonzero(choice)[0] for choice in _choices(sel, sel._original)]
    held, rules = models.terms[chosen], ["Curve", *sel._criteria]
    gap = [""] * len(rules)
    picks, shares = [], np.zeros((0, len(sel.terms)))
    if resampled:
        picks = [resampled.segments.models.terms[choice] for choice in _choices(sel, resampled)]
        shares = np.array([pick.mean(axis=0) for pick in picks])

    table = [["Term", *rules, *(["   ", *rules] if resampled else [])]]
    for term in np.lexsort((-shares.sum(axis=0), -held.sum(axis=0))):
        marks = ["yes" if flag else "-" for flag in held[:, term]]
        table.append([sel.terms[term], *marks, "", *map(_percent, shares[:, term])])
    same = [
        _percent((pick == model).all(axis=1).mean())
        for pick, model in zip(picks, held, strict=False)
    ]
    table += [
        [""],
        ["Penalty λ", "all", *(f"{lam:.2f}" for lam in sel._criteria.values())],
        ["Coefficients", *map(str, models.size[chosen])],
        [sel._loss_name, *(f"{loss:.1f}" for loss in models.loss[chosen])],
    ]
    if resampled:
        table.append(["Exactly this model", *gap, "", *same])
    width = len(table[0])
    lines = messages.align([(row + [""] * width)[:width] for row in table])
    if resampled:
        left = lines[0].index("BIC") + len("BIC")
        yield "Chosen on the data".rjust(left) + "Share of resamples".rjust(len(lines[0]) - left)
    yield from lines


def _choices(sel: "Selection", envelopes: Envelopes) -> list[Flags]:
    return [envelopes.winners(sel.lambda_max), *map(envelopes.leading, sel._criteria.values())]


def _stable_models(sel: "Selection") -> Iterator[str]:
    yield "Models that are most often the best in the resamples, averaged over λ:"
    for model, probability in sel.model_probabilities().head(_LISTED_MODELS).to_numpy():
        mark = "  (the curve's choice)" * (model == sel.model)
        yield messages.wrap(_spell(model) + mark, f"{probability:7.1%}  ", " " * 9)


def _notes(sel: "Selection") -> Iterator[str]:
    yield from sel.notes
    yield from stationarity_notes(sel._design, sel._spec.sampling == "length_biased")
    if sel._kept.any():
        yield f"Every candidate holds {messages.join(list(compress(sel.terms, sel._kept)))}."
    if sel._max_terms is not None:
        yield f"No candidate has more than {messages.count(sel._max_terms, 'term')}."
    if not sel._is_concave:
        yield "This likelihood can have several maxima, so the result rests on local maxima."
    if sel._spec.clusters:
        yield "The losses treat the rows as independent. The bootstrap draws whole clusters."
    for part in filter(None, (sel._original, sel._resampled)):
        for status, ending in _ENDINGS.items():
            if (counts := part.ended(status)).any():
                hit = messages.count(int(np.count_nonzero(counts)), "resample")
                where = "On the data" if part is sel._original else f"In {hit}"
                yield f"{where}, {messages.count(counts.sum(), 'fit')} {ending}."
    if sel._resampled is None:
        yield "To see how stable these choices are, run select with bootstrap=1000."
    elif empty := sel._resampled.replicates - sel._resampled.usable:
        yield (
            f"In {messages.count(empty, 'resample')}, no model had a finite estimate, for lack of "
            f"events. The shares are of the other {sel._resampled.usable:,}."
        )


def _spell(model: "Model") -> str:
    return " + ".join(model) or "no terms (the intercept alone)"


def _percent(share: float) -> str:
    """Rounded, but never to a certainty that the resamples do not show."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"

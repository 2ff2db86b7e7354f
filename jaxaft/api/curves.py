"""`selection_curves`: the curves of models that were fitted anywhere else."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxaft import batching, core, messages
from jaxaft.arrays import Flags, Floats
from jaxaft.design import check_numbers
from jaxaft.selection.models import Models
from jaxaft.selection.planning import Penalty, SizePenalties, default_lambda_max
from jaxaft.selection.results import Curves, Findings
from jaxaft.selection.search import EnvelopeFrontier, Envelopes, TopK

_MAX_SIZES = 2048


def selection_curves(
    losses: ArrayLike,
    sizes: ArrayLike,
    *,
    n: float | None = None,
    models: Iterable[Any] | None = None,
    replicates: ArrayLike | None = None,
    penalty: Any = "size",
    lambda_max: float | None = None,
    k_best: int = 5,
) -> Curves:
    """The curves loss + λ·penalty of any models, with their catheti, probabilities and figures.

    Parameters
    ----------
    losses : (m,) array
        Such as −2 log-likelihood, a deviance or n·log(RSS/n). NaN or infinity is no candidate.
    sizes : (m,) array
        The models' numbers of parameters, which need not be whole.
    n : float, optional
        The sample size, which gives BIC and the default `lambda_max` of 4 log n. One of the two is
        needed, since the longest cathetus depends on the range.
    models : list, optional
        For each model a tuple of term names, or a label. By default, the index of `losses`.
    replicates : (B, m) array, optional
        The losses in each resample.
    penalty, lambda_max, k_best
        As in `select`. Here "aicc" takes the sizes to count every parameter.

    Examples
    --------
    >>> import jaxaft
    >>> models = [(), ("age",), ("sex",), ("age", "sex")]
    >>> curves = jaxaft.selection_curves([120, 100, 118, 97], [1, 2, 2, 3], n=200, models=models)
    >>> curves.model, curves.model_at("AIC")
    (('age',), ('age', 'sex'))
    """
    check_numbers({"k_best": (k_best, 1)}, {"lambda_max": lambda_max, "n": n})
    table, sizes = _read_losses(losses, replicates, np.asarray(sizes))
    rule = Penalty.of(penalty, uncounted=0)
    if n is None and (lambda_max is None or rule.name != "size"):
        raise ValueError(
            "Give n=, the sample size. The longest cathetus depends on the range of lambda, which "
            "is 4 log n unless lambda_max= sets it, and a penalty f(p, n) needs n too."
        )
    lambda_max = default_lambda_max(n or 0) if lambda_max is None else float(lambda_max)
    criteria = rule.criteria(n)
    lambda_limit = max(lambda_max, *criteria.values(), 0)
    distinct, cells = np.unique(sizes, return_inverse=True)
    if len(distinct) > _MAX_SIZES:
        raise ValueError(f"There are over {_MAX_SIZES:,} different sizes. Round them.")
    space = SizePenalties(32, np.arange(len(distinct)), rule.values(distinct, n or 0), len(sizes))
    if models is None and isinstance(losses, pd.Series):
        models = losses.index
    names = _read_models(models, len(sizes))

    leaders, parts = TopK(space, lambda_limit, k_best), []
    cells_each = max(len(distinct) ** 2, len(sizes))
    group = batching.power_of_two(batching.sizes.MOST_CELLS / cells_each, 1, 128)
    with batching.own_settings():
        for first in range(0, len(table), group):
            part = table[first : first + group]
            frontier = EnvelopeFrontier(space, len(part), lambda_limit, None if first else leaders)
            replicate, model = np.divmod(np.arange(part.size), len(sizes))
            frontier.add(space.models(replicate, _encode(model), cells[model], part.ravel()))
            endings = np.zeros((len(part), len(core.Status)), int)
            parts.append(Envelopes(frontier.segments(), endings))
    found, best = Envelopes.join(parts), leaders.models()
    if len(best.loss) == 0:
        raise ValueError("No model has a finite loss and a finite penalty.")

    # Of many labels, only those that some curve shows become terms.
    shown = np.union1d(_decode(best.terms), _decode(found.segments.models.terms))
    is_labelled = all(len(name) == 1 for name in names)
    listed = shown if is_labelled else range(len(names))
    terms = tuple(dict.fromkeys(term for model in listed for term in names[model]))
    flags = np.array([np.isin(terms, names[i]) for i in shown]).reshape(len(shown), len(terms))

    def named(models: Models) -> Models:
        places = np.searchsorted(shown, _decode(models.terms))
        return models._replace(terms=flags[places], size=distinct[models.size])

    found = Envelopes(found.segments._replace(models=named(found.segments.models)), found.endings)
    resampled = None if replicates is None else found.part(1, len(table))
    original = found.part(0, 1)
    findings = Findings(terms, "loss", rule.name, lambda_limit, named(best), original, resampled)
    return Curves(findings, n, lambda_max, k_best, len(sizes), criteria, ())


def _read_losses(losses: Any, replicates: Any, sizes: np.ndarray) -> tuple[Floats, np.ndarray]:
    original = np.asarray(losses, float)
    if original.ndim != 1 or original.size == 0 or sizes.shape != original.shape:
        raise ValueError(
            f"losses and sizes need one value for each model, but have shapes {original.shape} and "
            f"{sizes.shape}. Give the losses in resamples as replicates=, a row each."
        )
    if sizes.dtype.kind not in "iuf" or not np.isfinite(sizes).all():
        raise ValueError("Each size must be a finite number.")
    more = np.zeros((0, len(original))) if replicates is None else np.asarray(replicates, float)
    if more.shape[1:] != original.shape:
        raise ValueError(
            f"replicates= needs a row for each resample and {len(original):,} columns, one for "
            f"each model, not shape {more.shape}."
        )
    return np.vstack([original, more]), sizes


def _read_models(models: Any, count: int) -> list[tuple[str, ...]]:
    if models is None or isinstance(models, pd.RangeIndex):
        models = [f"model {number}" for number in range(count)]
    is_terms = (tuple, list, set, frozenset)
    names = [tuple(map(str, m if isinstance(m, is_terms) else [m])) for m in models]
    if len(names) != count:
        raise ValueError(f"models= names {len(names):,} models, but there are {count:,} losses.")
    if (again := pd.Series(map(frozenset, names)).duplicated()).any():
        twice = messages.listing([names[i] for i in np.flatnonzero(again)])
        raise ValueError(f"models= names {twice} more than once. Give each model its own name.")
    return names


def _encode(model: np.ndarray) -> Flags:
    """A model's number as flags, so that ties go to the earlier."""
    return np.unpackbits((~model).astype(">u4").view(np.uint8)).reshape(-1, 32).view(bool)


def _decode(flags: Flags) -> np.ndarray:
    return np.packbits(~flags, axis=1).view(">u4").ravel().astype(np.intp)

"""The result of `select`."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxaft import core, storage
from jaxaft.design import Design, Specification, records
from jaxaft.regression import fit_design
from jaxaft.regression.errors import without_rows
from jaxaft.selection.candidates import Flags
from jaxaft.selection.envelopes import Envelopes
from jaxaft.selection.models import Floats, Models
from jaxaft.selection.report import report
from jaxaft.size_bias import regress_design

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Model = tuple[str, ...]
_PLOTTED_PROBABILITY = 0.04
_PLOTTED_LAMBDAS = 600
_SAVED = (
    *("lambda_max", "k_best", "candidates", "fits", "notes"),
    *("_order", "_is_concave", "_reach", "_kept", "_max_terms", "_seed"),
)
_FORMAT_1_LACKS = {"order": None}


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Model selection curves, and their stability if there were resamples. Print it for a report.

    A model is a tuple of term names in formula order; `()` is the intercept alone.

    Attributes
    ----------
    dist : Distribution or None
        None under least squares.
    lambda_max : float
    k_best : int
    candidates : int
        How many models the search covered.
    fits : int
        How many it had to fit or bound, over the data and all resamples.
    notes : tuple of str
        How the data were read, and any aliased columns or levels without events.
    """

    dist: core.Distribution | None
    lambda_max: float
    k_best: int
    candidates: int
    fits: int
    notes: tuple[str, ...]
    _spec: Specification
    _design: Design | None
    _order: float | None
    _is_concave: bool
    _reach: float
    _kept: Flags
    _max_terms: int | None
    _seed: int | None
    _leaders: Models
    _original: Envelopes
    _resampled: Envelopes | None

    @property
    def terms(self) -> Model:
        """All the terms of the formula."""
        return tuple(term.name for term in self._spec.terms)

    @property
    def n(self) -> float:
        """The rows used, or the sum of their frequency weights."""
        return self._spec.n

    @property
    def model(self) -> Model:
        """The model with the longest cathetus."""
        return self._chosen(self._original.winners(self.lambda_max))

    def model_at(self, lam: float) -> Model:
        """The best model at one λ: 2 for AIC, and `math.log(sel.n)` for BIC."""
        return self._chosen(self._original.leading(self._covered(lam).item()))

    @property
    def envelope(self) -> pd.DataFrame:
        """The models that rank first, by rising λ, with the interval on which each does."""
        models, start, stop = self._original.segments
        frame = self._frame(models).assign(
            lambda_from=start,
            lambda_to=np.minimum(stop, self.lambda_max),
            cathetus=self._original.catheti(self.lambda_max),
        )
        return frame[start < self.lambda_max]

    def ranking(self, lam: float) -> pd.DataFrame:
        """The `k_best` best models at one λ, indexed by rank: terms, size, loss and criterion."""
        lambdas, frame = self._covered(lam).reshape(1), self._frame(self._leaders)
        frame["criterion"] = frame["loss"] + lambdas[0] * frame["size"]
        ranks = pd.Index(self._ranks(lambdas)[0], name="rank")
        return frame.set_axis(ranks).sort_index().head(self.k_best)

    @property
    def best_by_size(self) -> pd.DataFrame:
        """The model of least loss at each size: terms, size and loss."""
        frame = self._frame(self._leaders)
        least = frame.groupby("size")["loss"].transform("min")
        best = frame[frame["loss"] <= least + core.TIE_TOLERANCE].drop_duplicates("size")
        return best.reset_index(drop=True)

    def model_probabilities(self, lam: float | None = None) -> pd.DataFrame:
        """How often each model ranks first in the resamples, most probable first.

        With `lam` this is π*(λ; α). Without, it is π*(α), the average over [0, lambda_max].
        """
        resampled = self._stability()
        if lam is None:
            shares = resampled.catheti(self.lambda_max) / self.lambda_max
        else:
            shares = resampled.leading(self._covered(lam).item()).astype(float)
        models, probability = resampled.totals(shares)
        return pd.DataFrame({"terms": self._names(models), "probability": probability})

    def inclusion(self, lambdas: ArrayLike) -> pd.DataFrame:
        """The share of resamples whose best model holds each term, with a row per λ."""
        resampled, at = self._stability(), self._covered(lambdas).reshape(-1)
        shares = resampled.shares(resampled.segments.models.terms, at)
        return pd.DataFrame(shares, pd.Index(at, name="lambda"), list(self.terms))

    def refit(self, model: Model | list[str] | None = None) -> Any:
        """Fit the chosen model, or another such as `sel.model_at(2.0)`, on the same rows.

        The result is a `Fit`, or under least squares a `SizeBiasedFit`. Its intervals ignore the
        selection, and its summary says so.
        """
        names = self.model if model is None else [model] if isinstance(model, str) else model
        design = (self._design or without_rows()).subset(
            {self._spec.find_term(name) for name in names}
        )
        if self.dist is None:
            return regress_design(design, order=self._order, selected=True)
        return fit_design(design, self.dist, selected=True)

    def plot(self, kind: str = "curves", *, ax: "Axes | None" = None) -> "Figure":
        """Draw a figure of four panels, or a single panel.

        Parameters
        ----------
        kind : str
            "curves", whose panels are "criterion", "ranks", "k_ranks" and "envelope"; or
            "stability", whose panels are "catheti", "probabilities", "loss" and "inclusion".
        ax : Axes, optional
            Where to draw a single panel.
        """
        from jaxaft import plots

        lambdas = np.linspace(0, self.lambda_max, _PLOTTED_LAMBDAS)
        resampled = plots.needs_resamples(kind)
        title, probabilities = self._probability_curves(lambdas) if resampled else ("", {})
        criterion = self._leaders.loss + lambdas[:, None] * self._leaders.size
        scene = plots.Scene(
            lambdas=lambdas,
            loss_name=self._loss_name,
            models=self._frame(self._leaders),
            ranks=self._ranks(lambdas),
            k_rank_curves=np.sort(criterion)[:, : self.k_best],
            envelope=self.envelope,
            choices={"curve": self.model}
            | {rule: self.model_at(lam) for rule, lam in self._criteria.items()},
            criteria=self._criteria,
            probabilities=probabilities,
            probabilities_title=title,
            inclusion=self.inclusion(lambdas) if resampled else None,
        )
        return plots.draw(scene, kind, ax)

    def save(self, path: storage.PathLike, *, rows: bool = True) -> None:
        """Write a file that `jaxaft.load` opens.

        The file holds the rows that were used, for `refit`. To share a selection without its
        data, pass `rows=False`: all else still works.
        """
        own = {name.removeprefix("_"): getattr(self, name) for name in _SAVED} | {
            "leaders": self._leaders._asdict(),
            "original": self._original.as_record(),
            "resampled": self._resampled and self._resampled.as_record(),
        }
        common = records.write_common(self.dist, self._spec, self._design if rows else None)
        storage.write(path, "selection", common | {"selection": own})

    @classmethod
    def _from_record(
        cls,
        record: records.Record,
        dist: core.Distribution | None,
        spec: Specification,
        design: Design | None,
    ) -> Self:
        record = _FORMAT_1_LACKS | record
        return cls(
            dist=dist,
            _spec=spec,
            _design=design,
            _leaders=Models(**record["leaders"]),
            _original=Envelopes.from_record(record["original"]),
            _resampled=record["resampled"] and Envelopes.from_record(record["resampled"]),
            **{name: record[name.removeprefix("_")] for name in _SAVED},
        )

    def __repr__(self) -> str:
        return report(self)

    @property
    def _loss_name(self) -> str:
        return "−2 log-likelihood" if self.dist else "n log(RSS/n)"

    @property
    def _criteria(self) -> dict[str, float]:
        return {"AIC": 2.0, "BIC": math.log(self.n)}

    def _names(self, models: Flags) -> list[Model]:
        terms = self.terms
        return [tuple(compress(terms, model)) for model in models.tolist()]

    def _chosen(self, segment: Flags) -> Model:
        return self._names(self._original.segments.models.terms[segment])[0]

    def _frame(self, models: Models) -> pd.DataFrame:
        terms = self._names(models.terms)
        return pd.DataFrame({"terms": terms, "size": models.size, "loss": models.loss})

    def _ranks(self, lambdas: Floats) -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(core.ranks(self._leaders.loss, self._leaders.size, lambdas))

    def _probability_curves(self, lambdas: Floats) -> tuple[str, dict[Model, Floats]]:
        resampled = self._stability()
        models, probability = resampled.totals(resampled.catheti(self.lambda_max) / self.lambda_max)
        count = int(np.count_nonzero(probability > _PLOTTED_PROBABILITY))
        title = f"Models with π*(α) above {_PLOTTED_PROBABILITY:.0%}"
        if count == 0:
            count, title = 5, f"Top models (no π*(α) is above {_PLOTTED_PROBABILITY:.0%})"
        is_model = (resampled.segments.models.terms[:, None] == models[:count]).all(axis=2)
        shares = resampled.shares(is_model, lambdas).T
        return title, dict(zip(self._names(models[:count]), shares, strict=True))

    def _covered(self, lambdas: ArrayLike) -> Floats:
        values = np.asarray(lambdas, float)
        if (outside := ~((values >= 0) & (values <= self._reach * (1 + 1e-12)))).any():
            raise ValueError(
                f"λ = {values[outside][0]:g} is outside the range that the search covered, 0 to "
                f"{self._reach:g}. To go higher, run select with a larger lambda_max=."
            )
        return values

    def _stability(self) -> Envelopes:
        if self._resampled is None:
            raise ValueError("This needs resamples. Run select with, say, bootstrap=1000.")
        if not self._resampled.usable:
            raise ValueError(
                f"None of the {self._resampled.replicates:,} resamples has a model with a finite "
                "estimate, so there are no probabilities. They hold too few events."
            )
        return self._resampled

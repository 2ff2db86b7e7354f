"""The one bootstrap: any estimator, refitted in groups of resamples."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxaft import batching, messages
from jaxaft.arrays import Floats
from jaxaft.errors import FitError, FitWarning
from jaxaft.probability import check_level
from jaxaft.resampling.resamples import Resamples


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """A model's estimates in each resample.

    Attributes
    ----------
    draws : DataFrame
        A row for each resample that has a finite estimate, under its number, and a column for each
        parameter of `Fit.vcov`. A parameter that has none in that resample is NaN.
    failed : int
        How many resamples have none.
    """

    draws: pd.DataFrame
    failed: int

    @property
    def se(self) -> pd.Series:
        return self.draws.std().rename("se")

    @property
    def vcov(self) -> pd.DataFrame:
        return self.draws.cov()

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Percentile intervals: lower and upper."""
        tail = (1 - check_level(level)) / 2
        return self.draws.quantile([tail, 1 - tail]).T.set_axis(["lower", "upper"], axis=1)

    def __repr__(self) -> str:
        left_out = f", and {self.failed:,} with no finite estimate left out" if self.failed else ""
        table = pd.concat([self.se, self.confint().add_suffix(" 95%")], axis=1)
        return f"{messages.count(len(self.draws), 'resample')}{left_out}\n\n{table.to_string()}"


class Refit(NamedTuple):
    """What to compute in each resample."""

    run: Callable[[int, Floats], batching.Job[Floats]]
    """Takes the number of a group's first resample and the group's weights. NaN marks a failure."""
    group_size: int
    identity: Any = None
    """A pytree that tells one `run` from another, so that processes can share the work."""


def in_resamples(refit: Refit, resamples: Resamples, progress: bool | None) -> Floats:
    """The groups' results, end to end."""

    def job(index: int, weights: Floats) -> batching.Job[Floats]:
        results = yield from refit.run(index * refit.group_size, weights)
        bar.advance(data_sets=len(weights), fits=len(results))
        return results

    jobs = (job(*group) for group in enumerate(resamples.groups(refit.group_size)))
    with batching.own_settings(), batching.Progress(resamples.count, progress) as bar:
        if refit.identity is None:
            return np.concatenate(batching.run_jobs(jobs))
        return np.concatenate(batching.share_jobs(jobs, lambda: (resamples.identity, refit[1:])))


def bootstrap(
    refit: Refit,
    resamples: Resamples,
    names: Any,
    progress: bool | None,
    never: Collection[str] = (),
    numbers: Any = None,
) -> Bootstrap:
    """Warns of what is missing. The columns in `never` have no estimate in the data themselves.

    If `refit` gives no result for some resamples, `numbers` says which the others are.
    """
    draws = pd.DataFrame(in_resamples(refit, resamples, progress), numbers, names)
    replicates = resamples.count
    is_known = ~draws.columns.isin(never)
    draws = draws.where(np.isfinite(draws) & is_known).dropna(how="all")
    if len(draws) < min(replicates, 2):
        raise FitError("The resamples have no finite estimates. The model has too few events.")
    missing, problems = draws.loc[:, is_known].isna(), []
    if failed := replicates - len(draws):
        problems.append(f"{failed:,} of {replicates:,} resamples have no finite estimate")
    if len(gaps := missing.columns[missing.any()]):
        problems.append(
            f"In {messages.count(missing.any(axis=1).sum(), 'resample')} there is no finite "
            f"estimate for some of {messages.listing(gaps, most=20)}, though the others have one"
        )
    if problems:
        messages.warn(
            f"{'. '.join(problems)}. Those are left out, so their spread is understated. That "
            "happens when a level has few events.",
            FitWarning,
        )
    return Bootstrap(draws, failed)

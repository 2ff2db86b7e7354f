"""A quick version of benchmarks/stress.py, against values that it took from R's survreg."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import hostile

REFERENCE = Path(__file__).parent / "reference"
# python benchmarks/stress.py --count 500 --reference tests/reference/hostile.json
REACHED = json.loads((REFERENCE / "hostile.json").read_text())


def stored(name):
    """A file's name ends with its distribution."""
    (path,) = REFERENCE.glob(f"hard/{name}.*.csv")
    # Python's own reading of a number keeps its last digit, which these data depend on.
    data = pd.read_csv(path, dtype=object).apply(lambda a: a if a.name == "level" else a.map(float))
    return hostile.Case(path.suffixes[0][1:], data)


def test_no_fit_ends_below_survreg_or_is_wrongly_refused():
    gaps = []
    for seed, reached in enumerate(REACHED):
        case = hostile.case(seed)
        fitted = hostile.fit_loglik(case)
        assert hostile.is_rightly_judged(case, fitted), seed
        if isinstance(fitted, str):
            assert "goes to 0" in fitted or "complete row" in fitted, seed
        elif reached is not None:
            gaps.append(fitted - reached)
            assert gaps[-1] > -hostile.TOLERANCE, seed
    assert np.mean(np.abs(gaps) < hostile.TOLERANCE) > 0.7


@pytest.mark.parametrize(
    "name",
    [
        "warm-start-far-up-a-tail",
        "narrow-way-to-an-exact-fit",
        "nearly-equal-columns-among-many",
        "nearly-equal-columns-and-a-factor",
    ],
)
def test_both_searches_agree_with_each_other_and_with_fit(name):
    case = stored(name)
    pruned, fitted = hostile.select(case, "pruned"), hostile.fit_loglik(case)
    assert hostile.agree(pruned, hostile.select(case, "exhaustive"))
    largest = pruned.best_by_size.iloc[-1]
    assert (largest["terms"] == pruned.terms) == isinstance(fitted, float)
    if isinstance(fitted, float):
        assert largest["loss"] == pytest.approx(-2 * fitted, abs=hostile.TOLERANCE)


def test_rounding_separates_no_rows():
    loglik = hostile.fit_loglik(stored("rounding-seems-to-separate-rows"))
    assert loglik == pytest.approx(-7.40679, abs=hostile.TOLERANCE)


@pytest.mark.parametrize(
    ("name", "reached"),
    [("barely-separated-rows", 23.92177), ("barely-separated-rows-again", 52.54975)],
)
def test_rows_that_are_only_just_separated_do_not_stall_a_fit(name, reached):
    assert hostile.fit_loglik(stored(name)) > reached

"""A quick version of benchmarks/stress.py, against values that it took from R's survreg."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks import hostile

# python benchmarks/stress.py --count 500 --reference tests/reference/hostile.json
REACHED = json.loads((Path(__file__).parent / "reference/hostile.json").read_text())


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
    "seed",
    [
        pytest.param(1440, id="a warm start far up a tail"),
        pytest.param(1799, id="a narrow way to an exact fit"),
        pytest.param(299, id="nearly equal columns among many"),
        pytest.param(143, id="nearly equal columns and a factor"),
    ],
)
def test_both_searches_agree_with_each_other_and_with_fit(seed):
    case = hostile.case(seed)
    pruned, fitted = hostile.select(case, "pruned"), hostile.fit_loglik(case)
    assert hostile.agree(pruned, hostile.select(case, "exhaustive"))
    largest = pruned.best_by_size.iloc[-1]
    assert (largest["terms"] == pruned.terms) == isinstance(fitted, float)
    if isinstance(fitted, float):
        assert largest["loss"] == pytest.approx(-2 * fitted, abs=hostile.TOLERANCE)


def test_rounding_separates_no_rows():
    assert hostile.fit_loglik(hostile.case(9170)) == pytest.approx(-7.40679, abs=hostile.TOLERANCE)


@pytest.mark.parametrize(("seed", "reached"), [(2135, 23.92177), (5229, 52.54975)])
def test_rows_that_are_only_just_separated_do_not_stall_a_fit(seed, reached):
    assert hostile.fit_loglik(hostile.case(seed)) > reached

"""Random formulas against R's model.matrix and Surv."""

import json
import warnings

import numpy as np

import jaxaft
from jaxaft.design import build_design
from tests.design import random_formulas

cutoff, inner, wanted, arm = random_formulas.VARIABLES.values()


def describe(design):
    """As tests/reference/formulas.R does."""
    x, times, probes = design.x, design.times, random_formulas.probes()[design.complete]
    left, singular, _ = np.linalg.svd(x / np.linalg.norm(x, axis=0).clip(1e-300), False)
    basis = left[:, singular > 1e-10]
    entry = 0 if times.entry is None else times.entry
    parts = entry, times.lower, 1 / times.upper_bounds, design.data.offset_or_zero
    sums = [(part * probes[:, 0]).sum() for part in parts]
    return [*basis.shape, *((basis.T @ probes) ** 2).sum(axis=0), *sums]


def compare(formulas, in_r):
    """The formulas that differ from R's, and those that are refused although R takes them."""
    data, differing, refused = random_formulas.table(), [], []
    for formula, expected in zip(formulas, in_r, strict=True):
        try:
            with warnings.catch_warnings(action="ignore", category=jaxaft.DataWarning):
                design = build_design(formula, data)
        except ValueError as error:
            refused += [(formula, str(error))] if expected else []
            continue
        # R fails on a few, such as poly() of a column with missing values.
        if expected and not np.allclose(describe(design), expected, rtol=1e-6, atol=1e-8):
            differing.append((formula, describe(design), expected))
        # New rows, which may lack levels and the ends of a range, are coded as the fitted ones.
        again, _ = design.spec.read(jaxaft.design.Table(data[design.complete][:3]))
        np.testing.assert_allclose(again.x, design.x[:3], 1e-12, 1e-12, err_msg=formula)
    return differing, refused


def test_a_formula_gives_rs_column_space_and_response_or_is_refused():
    in_r = json.loads(random_formulas.REFERENCE.read_text())
    differing, refused = compare(map(random_formulas.formula, range(len(in_r))), in_r)
    assert differing == []
    assert sum(map(bool, in_r)) > 500
    assert len(refused) < 0.05 * len(in_r)

import io
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxaft
from jaxaft.plots.keys import name_models
from tests.samples import frame

ALL = "Surv(time, event) ~ ."
ODD_NAMES = {"a": r"$\nope$", "b": "_hidden", "c": "<b>&"}
PANELS = [
    "criterion",
    "ranks",
    "k_ranks",
    "envelope",
    "catheti",
    "probabilities",
    "loss",
    "inclusion",
]


@pytest.fixture(scope="module")
def sel():
    return jaxaft.select(ALL, frame().rename(columns=ODD_NAMES), bootstrap=40)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def solid_lines(figure):
    """The lines of the first panel, without those that mark AIC and BIC."""
    return [line for line in figure.axes[0].lines if line.get_zorder() > 0]


@pytest.mark.parametrize("kind", ["curves", "stability"])
def test_a_figure_has_four_panels_and_shows_names_as_typed(sel, kind):
    figure, svg = sel.plot(kind), io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    assert len(figure.axes) == 4
    for text in (r"$\nope$", "_hidden", "&lt;b&gt;&amp;", "AIC", "BIC"):
        assert text in svg.getvalue()


@pytest.mark.parametrize("kind", PANELS)
def test_each_panel_draws_on_the_callers_axes(sel, kind):
    figure, (left, right) = plt.subplots(1, 2)
    assert sel.plot(kind, ax=right) is figure
    figure.draw_without_rendering()
    assert right.lines
    assert not left.lines
    assert plt.get_fignums() == [figure.number]


def test_the_panels_show_the_results_values(sel):
    for line, term in zip(solid_lines(sel.plot("inclusion")), sel.terms, strict=True):
        assert_allclose(line.get_ydata(), sel.inclusion(line.get_xdata())[term])
    probability = sel.model_probabilities()["probability"]
    averages = [line.get_ydata().mean() for line in solid_lines(sel.plot("probabilities"))]
    assert_allclose(averages, probability[probability > 0.04], atol=0.005)
    lines = solid_lines(sel.plot("k_ranks"))
    lam = lines[0].get_xdata()[100]
    assert_allclose([line.get_ydata()[100] for line in lines], sel.ranking(lam)["criterion"])


@pytest.mark.parametrize("kind", ["curves", "stability"])
def test_seventeen_long_names_neither_overlap_nor_leave_the_figure(kind):
    data = frame(150, list(0.8 ** np.arange(17)))
    long = {
        name: f"Serum concentration of marker {name} at the first visit (mg/dL)" for name in data
    }
    data = data.rename(columns=long | {"time": "time", "event": "event"})
    figure = jaxaft.select(ALL, data, bootstrap=10).plot(kind)
    figure.draw_without_rendering()
    boxes = [part.get_tightbbox() for part in (*figure.axes, *figure.legends)]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert min(ax.bbox.width for ax in figure.axes) > 3 * figure.dpi


def test_a_single_candidate_can_be_drawn():
    sel = jaxaft.select(ALL, frame(), keep=["a", "b", "c"], bootstrap=2, lambda_max=1)
    for kind in ("curves", "stability"):
        sel.plot(kind).draw_without_rendering()
    assert as_pairs(sel.model_probabilities()) == [(("a", "b", "c"), 1)]


def as_pairs(table):
    return list(table.itertuples(index=False, name=None))


def test_a_model_is_spelt_from_an_earlier_one_with_a_letter_that_is_no_term():
    labels = [label for *_, label in name_models([(), ("A", "x"), ("A", "x", "y")])]
    assert labels == ["B = intercept only", "C = A + x", "D = C + y"]


def test_a_bad_request_names_the_kinds(sel):
    with pytest.raises(ValueError, match=r"Unknown kind 'curve'.*'curves' and 'stability'"):
        sel.plot("curve")
    with pytest.raises(ValueError, match=r"four panels.*'envelope'"):
        sel.plot("curves", ax=plt.gca())

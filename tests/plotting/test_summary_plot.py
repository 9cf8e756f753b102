"""The default plots, drawn from small summary tables."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import SymLogNorm

from interpolab.common.errors import InputError
from interpolab.common.schema import parse_config
from interpolab.plotting.figure_layout import FigureLayout
from interpolab.plotting.plot_config import PlotConfig
from interpolab.plotting.style import Style
from interpolab.plotting.summary_plot import draw_summary


def build_summary(compute_mean, estimator="min_norm", metric="risk", **axes):
    """Return a summary over the grid of `axes`, with `se` at 5% and `sd` at 20% of the mean."""
    points = pd.DataFrame(product(*axes.values()), columns=list(axes))
    mean = np.array([compute_mean(**point) for point in points.to_dict("records")], float)
    return points.assign(estimator=estimator, metric=metric, mean=mean, se=0.05 * abs(mean), sd=0.2 * abs(mean))


def draw_figure(summary, plot=None, style=None, **options):
    axes = list(summary.columns.difference(["estimator", "metric", "mean", "se", "sd"], sort=False))
    layout = FigureLayout(Style(**style or {}))
    labels = {name: name for name in summary["estimator"]}
    options |= {"x": axes[0], "other_axes": axes[1:], "estimator_labels": labels, "title": "title", "subtitle": ""}
    draw_summary(layout, summary, parse_config(PlotConfig, plot or {}, "plot"), **options)
    return layout.finalize_figure()


def get_legend_labels(figure):
    return [text.get_text() for legend in figure.legends for text in legend.get_texts()]


def get_visible_tick_labels(axis):
    lower, upper = axis.get_view_interval()
    labels = axis.get_ticklabels(which="both")
    coordinate = 0 if axis.axis_name == "x" else 1
    return [label for label in labels if label.get_text() and lower <= label.get_position()[coordinate] <= upper]


RISKS = build_summary(lambda n, p: p / n, n=[10, 20, 40], p=[1.5, 2])
HEATMAP = {"kind": "heatmap", "x": "n", "y": "p"}


def test_a_single_estimator_has_no_legend_entry():
    assert get_legend_labels(draw_figure(RISKS)) == ["$p$ = 1.5", "$p$ = 2"]
    assert get_legend_labels(draw_figure(RISKS[RISKS["p"] == 2].drop(columns="p"))) == []


def test_names_and_labels_replace_the_legend_text():
    summary = pd.concat([RISKS, RISKS.assign(estimator="lasso")])
    plot = {"names": {"lasso": "tuned lasso", "p": "norm"}, "labels": {"p": {2.0: "Euclidean"}}}
    assert get_legend_labels(draw_figure(summary, plot)) == ["norm = 1.5", "Euclidean", "min_norm", "tuned lasso"]


def test_an_estimator_keeps_its_line_beside_a_prediction():
    (axes,) = draw_figure(pd.concat([RISKS.assign(estimator="predicted"), RISKS]), predictions=["predicted"]).axes
    styles = [(bars.lines[0].get_linestyle(), bool(bars.lines[0].get_marker())) for bars in axes.containers]
    assert styles == [("--", False)] * 2 + [("-", True)] * 2


@pytest.mark.parametrize(("plot", "expected_count"), [({}, 2), ({"sharey": False}, 4)])
def test_panels_of_one_metric_share_the_y_axis(plot, expected_count):
    risks = build_summary(lambda n, p, d: d * p / n, n=[10, 20], p=[1, 2], d=[1, 9])
    figure = draw_figure(pd.concat([risks, risks.assign(metric="norm", mean=7 * risks["mean"])]), plot)
    assert len({axes.get_ylim() for axes in figure.axes}) == expected_count
    assert figure.axes[1].get_ylim()[1] > risks["mean"].max()


@pytest.mark.parametrize("smallest_mean", [0, -0.01])
def test_a_log_scale_stays_logarithmic_if_a_mean_is_not_positive(smallest_mean):
    figure = draw_figure(build_summary(lambda n: 10.0**-n if n < 4 else smallest_mean, n=[1, 2, 3, 4]), {"log": "y"})
    (axes,) = figure.axes
    heights = axes.transData.transform([(1, 0.1), (1, 0.01), (1, 0.001)])[:, 1]
    assert heights[0] - heights[1] == pytest.approx(heights[1] - heights[2])
    assert axes.get_ylim()[0] <= smallest_mean
    assert "linear below 0.001" in figure.get_suptitle()


@pytest.mark.parametrize(("lower", "upper"), [(1e-5, 10), (0.02, 0.3), (0.3, 0.9), (30, 3000), (2e-6, 6e-6), (1, 1e7)])
def test_a_log_axis_uses_one_notation(lower, upper):
    (axes,) = draw_figure(build_summary(lambda n: n, n=[lower, upper]), {"log": ["x", "y"]}).axes
    for axis in (axes.xaxis, axes.yaxis):
        assert len({"^" in label.get_text() for label in get_visible_tick_labels(axis)}) == 1


@pytest.mark.parametrize("log", [[], ["y"]])
def test_percent_applies_to_every_tick(log):
    (axes,) = draw_figure(RISKS, {"percent": True, "log": log}).axes
    labels = [label.get_text() for label in get_visible_tick_labels(axes.yaxis)]
    assert 10 in [float(label[:-1]) for label in labels]
    assert all(label.endswith("%") for label in labels)
    assert len({"." in label for label in labels}) == 1


def test_a_panel_letter_does_not_overlap_the_offset_text():
    figure = draw_figure(build_summary(lambda n, p, d: 1e-9 * n, n=[1, 2], p=[1], d=[1, 2]))
    figure.draw_without_rendering()
    for axes in figure.axes:
        (title,) = (text for text in axes.findobj() if getattr(text, "get_text", str)().startswith("("))
        assert axes.yaxis.get_offset_text().get_text()
        assert not title.get_window_extent().overlaps(axes.yaxis.get_offset_text().get_window_extent())


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.geomspace(0.1, 1, 3), ["0.1", "0.316", "1"]),
        ([1.00011, 1.00022], ["1.0001", "1.0002"]),
        ([1778.0], ["1778"]),
    ],
)
def test_the_values_of_a_range_have_three_digits_or_enough_to_differ(values, expected):
    figure = draw_figure(build_summary(lambda n, k: k / n, n=[1, 2], k=values), range_axes=["k"])
    assert get_legend_labels(figure) == [f"k = {value}" for value in expected]


@pytest.mark.parametrize(("spread", "fraction"), [("se", 0.05), ("sd", 0.2)])
def test_a_band_replaces_the_error_bars(spread, fraction):
    (axes,) = draw_figure(build_summary(lambda n: 1, n=[1, 2]), {"band": spread}).axes
    (band,) = axes.collections
    assert np.unique(band.get_paths()[0].vertices[:, 1]).tolist() == pytest.approx([1 - fraction, 1 + fraction])


def test_reference_curves_and_the_original_are_drawn_in_their_panels():
    summary = build_summary(lambda n, p, d: d, n=[1, 2], p=[1], d=[1, 2])
    published = pd.DataFrame({"n": [1, 2], "d": 2, "metric": "risk", "mean": 50.0})
    original = summary[summary["d"] == 1].drop(columns="d").assign(mean=70.0)
    figure = draw_figure(summary, references={"published": published}, original=original)
    assert [{y for line in axes.lines for y in line.get_ydata()} for axes in figure.axes] == [{1, 70}, {2, 50, 70}]
    assert get_legend_labels(figure) == ["$p$ = 1", "original", "published"]


def test_overlays_match_axis_values_that_the_stored_summary_has_rounded():
    exact = build_summary(lambda n, p: n, "predicted", n=[1, 1.5, 2], p=[1 + 1 / 19])
    rounded = exact[exact["n"] != 1.5].round({"p": 9})
    (axes,) = draw_figure(rounded, predictions=["predicted"], prediction_lines=exact, original=exact).axes
    assert [line.get_color() for line in axes.lines if len(line.get_xdata()) == 3] == ["#0072B2"] * 2


def test_style_sets_the_exact_size():
    assert draw_figure(RISKS, style={"width": 4, "height": 2.5}).get_size_inches().tolist() == [4, 2.5]


def test_a_heatmap_has_each_mean_at_its_coordinates():
    axes, colorbar = draw_figure(RISKS.sample(frac=1, random_state=0), HEATMAP | {"log": "x"}).axes
    (mesh,) = axes.collections
    np.testing.assert_allclose(mesh.get_array(), np.outer([1.5, 2], [1 / 10, 1 / 20, 1 / 40]))
    np.testing.assert_allclose(mesh.get_coordinates()[0, :, 0], np.array([10, 20, 40, 80]) / np.sqrt(2))
    np.testing.assert_allclose(mesh.get_coordinates()[:, 0, 1], [1.25, 1.75, 2.25])
    assert colorbar.get_ylabel() == "risk"


def test_heatmaps_of_one_metric_share_a_colour_scale_and_mark_missing_cells():
    with_gaps = build_summary(lambda n, p: {10: 0, 20: np.inf}.get(n, p), n=[10, 20, 40], p=[1.5, 2])
    summary = pd.concat([with_gaps, build_summary(lambda n: n, "ridge", n=[10, 20, 40])])
    figure = draw_figure(summary, HEATMAP | {"log": "colour"})
    first, second = (axes.collections[0] for axes in figure.axes[:2])
    assert [axes.get_title("left") for axes in figure.axes[:2]] == ["(a) min_norm", "(b) ridge"]
    assert isinstance(first.norm, SymLogNorm)
    assert (first.norm.vmin, first.norm.vmax) == (second.norm.vmin, second.norm.vmax) == (0, 40)
    assert second.get_array().tolist() == [[10, 20, 40]] * 2
    assert get_legend_labels(figure) == ["no finite value"]


def test_the_tick_labels_of_a_heatmap_do_not_overlap():
    summary = build_summary(lambda n, p, d: n, n=np.geomspace(0.01, 1, 30), p=np.linspace(1, 2, 40), d=[1, 2, 3])
    figure = draw_figure(summary, HEATMAP, range_axes=["n", "p"])
    figure.draw_without_rendering()
    for axis in (figure.axes[0].xaxis, figure.axes[0].yaxis):
        boxes = [label.get_window_extent() for label in get_visible_tick_labels(axis)]
        assert len(boxes) > 1
        assert not any(first.overlaps(second) for first, second in pairwise(boxes))


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        ({"kind": "heatmap", "x": "n"}, "two different axes"),
        ({"y": "p"}, "needs `kind: heatmap`"),
        ({"log": "colour"}, "needs `kind: heatmap`"),
        (HEATMAP | {"band": "se"}, "`band` has no effect"),
        ({"band": "iqr"}, "'se' or 'sd'"),
    ],
)
def test_an_invalid_plot_config_is_rejected(plot, message):
    with pytest.raises(InputError, match=message):
        parse_config(PlotConfig, plot, "plot")

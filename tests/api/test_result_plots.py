"""The plot that `Result.plot` draws."""

import numpy as np
import pytest

from interpolab import InputError, run

BLOCK = {"data": {"d": "n ** 1.5"}, "estimators": ["min_norm"], "sweep": {"n": [9, 16, 25], "p": [1.5, 2]}, "trials": 3}


def draw_plot(block, **changes):
    return run(block | changes).plot()


def get_curves(axes):
    return [bars.lines[0].get_xydata() for bars in axes.containers]


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize(("x", "expected"), [("n", [9, 16, 25]), ("d", [27, 64, 125])])
def test_curve_runs_along_a_derived_axis(x, expected):
    (axes,) = draw_plot(BLOCK, plot={"x": x}).axes
    assert [curve[:, 0].tolist() for curve in get_curves(axes)] == [expected, expected]


def test_theory_is_drawn_between_the_points():
    estimators = ["min_norm", "predicted", {"method": "penalised", "p": 2}]
    block = {"data": {"n": 10}, "estimators": estimators, "sweep": {"d": [20, 200]}, "trials": 2}
    (axes,) = draw_plot(block).axes
    d, risk = max((line.get_xydata() for line in axes.lines), key=len).T
    assert len(d) > 30
    np.testing.assert_allclose(risk, 1 - 10 / d + 10 / (d - 10))


def test_labels_limits_colours_and_names():
    plot = {"x": "p", "colour": "n", "ylabel": "$R$", "ylim": [0, 9], "xlim": [1, None], "names": {"n": "rows"}}
    estimators = [{"method": "min_norm", "label": r"$\ell_p$"}, "penalised"]
    figure = draw_plot(BLOCK, plot=plot, estimators=estimators)
    (axes,) = figure.axes
    assert (axes.get_ylabel(), axes.get_ylim(), axes.get_xlim()[0]) == ("$R$", (0, 9), 1)
    assert get_legend_labels(figure) == ["rows = 9", "rows = 16", "rows = 25", r"$\ell_p$", "penalised"]


def test_experiment_name_is_not_typeset_as_mathtext():
    figure = draw_plot(BLOCK, name=r"$5 or \wrong $6")
    assert figure.get_suptitle().startswith(r"\$5 or \wrong \$6")
    assert figure._repr_png_()


def test_each_model_gets_only_the_panels_of_its_own_axes():
    sweep = {"n": [5, 10], "model": ["linear", "signs"], "sigma": [0, 1], "noise": [0, 0.2]}
    figure = draw_plot({"data": {"d": 30}, "estimators": ["min_norm"], "sweep": sweep, "trials": 2})
    assert [len(get_curves(axes)) for axes in figure.axes] == [2, 1, 1]


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        ({"ylabel": r"$\wrong$"}, "cannot be typeset"),
        ({"x": "dd"}, "plot.x: .*did you mean d"),
        ({"x": "n", "colour": "n"}, "plot.colour"),
        ({"names": {"rsk": "R"}}, "did you mean risk"),
        ({"ylim": [1]}, "two different numbers"),
    ],
)
def test_invalid_plot_settings_raise_before_any_fit(plot, message):
    with pytest.raises(InputError, match=message):
        run(BLOCK | {"plot": plot, "trials": 10**5})

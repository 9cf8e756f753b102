"""The target `check` must detect bugs in methods whose summaries it compares only within a tolerance."""

import numpy as np
import pytest

from in_python import BASELINES, build_named_analysis, has_changed_diagnostics
from interpolab.common.csv_io import read_result
from interpolab.kernels import convolutional
from interpolab.pipeline.baselines import compare_verdicts


def test_inverted_exact_verdicts_are_detected():
    baseline = read_result(BASELINES / "abundance.verdicts.csv")
    assert compare_verdicts(baseline, baseline) is None
    assert "from holds to fails" in compare_verdicts(baseline.replace({"verdict": {"holds": "fails"}}), baseline)


@pytest.mark.parametrize("factor", [1, 1.02])
def test_an_error_of_two_percent_in_the_cntk_angle_series_is_detected(factor, monkeypatch):
    series = convolutional.fit_relu_series(np.float32, 4, "ntk")
    scaled_series = series._replace(angle=tuple(np.float32(factor * term) for term in series.angle))
    monkeypatch.setattr(convolutional, "fit_relu_series", lambda *arguments: scaled_series)
    assert has_changed_diagnostics(build_named_analysis("cntk_depth", preset="quick")) == (factor != 1)

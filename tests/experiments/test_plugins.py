"""Users' estimators and data generators."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading

from interpolab import InputError, run_experiment
from interpolab.common.errors import PluginError

MIXTURE = {"model": "gmm", "d": 3, "n": 60, "snr": 4}


def compute_risks(data, *estimators, metric="risk", trials=3):
    table = run_experiment({"data": data, "estimators": list(estimators), "metrics": [metric], "trials": trials})
    return table.pivot(index="trial", columns="estimator", values=metric)


class PostProcessed:
    """Least squares, with `coef_`, whose predictions are then changed."""

    def __init__(self, postprocess=None):
        self.postprocess = postprocess

    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(X, y)[0]

    def predict(self, X):
        return self.postprocess(X, self.coef_)


class HiddenCoefs(PostProcessed):
    def fit(self, X, y):
        self.weights = np.linalg.lstsq(X, y)[0]

    def predict(self, X):
        return self.postprocess(X, self.weights)


@pytest.mark.parametrize(
    "postprocess",
    [
        lambda X, w: np.clip(X @ w, -5, 5),
        lambda X, w: np.minimum(X @ w, 500),
        lambda X, w: np.clip(X, -3, 3) @ w,
        lambda X, w: np.where(np.abs(X @ w) < 0.5, 0, X @ w),
    ],
)
def test_a_plug_in_is_scored_by_what_it_predicts(postprocess):
    data = {"n": 40, "d": 40, "sigma": 0.5}
    table = compute_risks(
        data,
        {"method": PostProcessed, "postprocess": postprocess},
        {"method": HiddenCoefs, "postprocess": postprocess},
        trials=6,
    )
    np.testing.assert_allclose(table["PostProcessed"], table["HiddenCoefs"])


def test_a_linear_plug_in_gets_the_exact_risk():
    table = compute_risks({"n": 20, "d": 50}, {"method": PostProcessed, "postprocess": lambda X, w: X @ w}, "min_norm")
    np.testing.assert_allclose(table["PostProcessed"], table["min_norm"])
    assert compute_risks(MIXTURE, LogisticRegression, Ridge, metric="norm").notna().all(axis=None)


@pytest.mark.parametrize("cls", [PostProcessed, HiddenCoefs])
def test_probabilities_raise(cls):
    with pytest.raises(InputError, match="or probabilities"):
        compute_risks(MIXTURE, {"method": cls, "postprocess": lambda X, w: expit(X @ w)})


def test_a_regressor_may_score_every_row_between_0_and_1():
    table = compute_risks(MIXTURE, {"method": DummyRegressor, "strategy": "constant", "constant": 0.3}, metric="error")
    assert table["DummyRegressor"].between(0.45, 0.55).all()


def test_a_classifier_that_reads_minus_1_as_unlabelled_learns_both_classes():
    assert compute_risks(MIXTURE, {"method": LabelSpreading, "gamma": 1}, metric="error").max(axis=None) < 0.1


class Blobs:
    task = "classification"

    def __init__(self, classes=3, shift=0):
        self.classes = classes
        self.shift = shift

    def sample(self, rng):
        y = np.arange(240) % self.classes
        X = rng.normal(size=(240, 50)) + 8 * np.eye(50)[y]
        return X[:30], y[:30] + self.shift, X[30:], y[30:] + self.shift


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_a_generator_has_any_number_of_classes(classes):
    assert compute_risks({"model": Blobs, "classes": classes}, "max_margin", LogisticRegression).max(axis=None) < 0.02
    with pytest.raises(InputError, match="labels must be -1 and"):
        compute_risks({"model": Blobs, "classes": classes, "shift": 0.5}, "max_margin")


SEARCHING = """
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

class Mine(Ridge):
    pass

class Searching:
    def __init__(self, jobs=1):
        self.jobs = jobs

    def fit(self, X, y):
        self.search = GridSearchCV(Mine(), {"alpha": [0.1, 10]}, cv=2, n_jobs=self.jobs).fit(X, y)

    def predict(self, X):
        return self.search.predict(X)
"""


def test_a_class_in_a_file_reaches_worker_processes(tmp_path):
    (tmp_path / "my plug.in.py").write_text(SEARCHING)
    entries = [{"method": f"{tmp_path}/my plug.in.py:Searching", "jobs": jobs, "label": jobs} for jobs in (1, 2)]
    table = compute_risks({"n": 20, "d": 5}, *entries, trials=1)
    assert table["1"].tolist() == table["2"].tolist()
    assert [path.name for path in tmp_path.iterdir()] == ["my plug.in.py"]


def test_an_exit_shows_its_reason():
    def raise_exit(X, w):
        raise SystemExit("the licence has expired")

    with pytest.raises(PluginError, match="SystemExit: the licence has expired"):
        compute_risks({"n": 5, "d": 5}, {"method": PostProcessed, "postprocess": raise_exit})


def test_a_plug_in_cannot_move_the_run_to_another_directory(tmp_path):
    (tmp_path / "changes_directory.py").write_text(f"import os\nos.chdir({str(tmp_path)!r})\n{SEARCHING}")
    directory = Path.cwd()
    changes_directory = {"method": HiddenCoefs, "postprocess": lambda X, w: os.chdir(tmp_path) or X @ w}
    compute_risks({"n": 10, "d": 5}, f"{tmp_path}/changes_directory.py:Searching", changes_directory, trials=1)
    assert Path.cwd() == directory


class Configurable:
    task = "classification"

    def __init__(self, labels=(0, 1), missing=False):
        self.labels, self.missing = np.array(labels), missing

    def sample(self, rng):
        X = rng.normal(size=(60, 30))
        y = self.labels[(X[:, 0] > 0) * 1]
        X[40:, 1] = np.nan if self.missing else 0
        return X[:10], y[:10], X[10:], y[10:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": (1, 2)}, "no label 0"),
        ({"labels": (0, 5)}, "no label 1"),
        ({"labels": ("a", "b")}, "y must hold real numbers"),
        ({"missing": True}, "the metric risk is NaN"),
    ],
)
def test_a_sample_that_would_be_scored_wrongly_raises(options, message):
    assert compute_risks({"model": Configurable}, "max_margin").notna().all(axis=None)
    with pytest.raises(InputError, match=message):
        compute_risks({"model": Configurable, **options}, "max_margin")


def test_a_misspelt_task_is_not_taken_for_regression():
    class Misspelled(Configurable):
        task = "Classification"

    with pytest.raises(InputError, match="`task` must be regression or classification, not 'Classification'"):
        compute_risks({"model": Misspelled}, "min_norm")


class ScaledRidge:
    def __init__(self, alpha):
        self.pipeline = make_pipeline(StandardScaler(), Ridge(alpha))

    def fit(self, X, y):
        self.pipeline.fit(X, y)

    def predict(self, X):
        return self.pipeline.predict(X)


def test_estimator_instance_takes_axes_and_is_not_modified():
    pipeline = make_pipeline(StandardScaler(), Ridge())
    block = {"data": {"n": 20, "d": 5}, "trials": 2}
    actual = run_experiment(block | {"estimators": [pipeline], "sweep": {"ridge__alpha": [0.1, 30]}})
    expected = run_experiment(block | {"estimators": [ScaledRidge], "sweep": {"alpha": [0.1, 30]}})
    assert set(actual["estimator"]) == {"Pipeline"}
    assert actual["risk"].tolist() == expected["risk"].tolist()
    assert (pipeline[-1].alpha, hasattr(pipeline[-1], "coef_")) == (1, False)


def test_instance_in_a_file_is_repeatable(tmp_path):
    source = "from sklearn.ensemble import ExtraTreesRegressor\nforest = ExtraTreesRegressor(2)"
    (tmp_path / "models.py").write_text(source)
    table = compute_risks({"n": 20, "d": 5}, f"{tmp_path}/models.py:forest", ExtraTreesRegressor(2))
    assert table["forest"].tolist() == table["ExtraTreesRegressor"].tolist()


class MixinOnly(RegressorMixin):
    def fit(self, X, y):
        pass

    def predict(self, X):
        return np.full(len(X), 0.3)


def test_plugin_may_inherit_only_the_regressor_mixin():
    assert compute_risks(MIXTURE, MixinOnly, metric="error")["MixinOnly"].between(0.45, 0.55).all()


class RowSource:
    """Draws its rows from a distribution or from a fixed set, as `mode` says."""

    def __init__(self, mode, is_discrete=False, has_test_set=True):
        self.mode, self.is_discrete, self.has_test_set = mode, is_discrete, has_test_set

    def sample(self, rng):
        X = (rng if self.mode == "new rows" else np.random.default_rng(0)).normal(size=(100, 4))
        X = rng.permutation(X) if self.mode == "random split" else X
        X = np.sign(X) if self.is_discrete else X
        return (X[:50], X[:50, 0] ** 3, X[50:], X[50:, 0] ** 3)[: 4 if self.has_test_set else 2]


@pytest.mark.parametrize(
    ("mode", "is_discrete", "is_shared"),
    [
        ("new rows", False, False),
        ("new rows", True, False),
        ("fixed split", False, True),
        ("fixed split", True, True),
        ("random split", False, True),
    ],
)
def test_trials_that_share_test_rows_get_folds(mode, is_discrete, is_shared):
    data = {"model": RowSource, "mode": mode, "is_discrete": is_discrete}
    trials = run_experiment({"data": data, "estimators": ["penalised"], "trials": 1})
    assert ("fold_0" in trials) == ("test_rows" in trials) == is_shared
    assert ("row_hash" in trials) == (not is_shared and not is_discrete)


@pytest.mark.parametrize(("mode", "distinct_count"), [("new rows", 3), ("fixed split", 1)])
def test_samples_without_test_rows_get_a_row_hash(mode, distinct_count):
    data = {"model": RowSource, "mode": mode, "has_test_set": False}
    trials = run_experiment({"data": data, "estimators": ["penalised"], "metrics": ["norm"], "trials": 3})
    assert trials["row_hash"].nunique() == distinct_count

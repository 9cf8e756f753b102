import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from interpolab import MaxMarginClassifier, MinNormRegressor, NotInterpolableError
from interpolab.estimators import interpolators

# These checks fit on random data with more rows than columns, which no linear model interpolates.
COMMON_CHECKS = """dict_unchanged dont_overwrite_parameters dtype_object estimators_dtypes estimators_fit_returns_self
estimators_nan_inf estimators_overwrite_params estimators_pickle f_contiguous_array_estimator fit2d_1feature
fit2d_predict1d fit_check_is_fitted fit_idempotent fit_score_takes_y methods_sample_order_invariance
methods_subset_invariance n_features_in n_features_in_after_fitting pipeline_consistency readonly_memmap_input
estimator_sparse_array estimator_sparse_matrix estimator_sparse_tag positive_only_tag_during_fit supervised_y_2d """
CANNOT_INTERPOLATE = {
    MinNormRegressor: COMMON_CHECKS + "regressor_data_not_an_array regressors_int regressors_train",
    MaxMarginClassifier: COMMON_CHECKS + "classifier_data_not_an_array classifiers_train",
}


def is_not_interpolable(error):
    return error is not None and (
        isinstance(error, NotInterpolableError) or is_not_interpolable(error.__cause__ or error.__context__)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", CANNOT_INTERPOLATE)
def test_scikit_learns_checks(estimator):
    failed = [result for result in check_estimator(estimator(), on_fail=None) if result["status"] == "failed"]
    assert [result["check_name"] for result in failed if not is_not_interpolable(result["exception"])] == []
    assert {result["check_name"].removeprefix("check_") for result in failed} == set(
        CANNOT_INTERPOLATE[estimator].split()
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", CANNOT_INTERPOLATE)
def test_every_check_passes_once_its_data_can_be_interpolated(estimator, monkeypatch):
    def solve_with_identity_columns(solve, X, y, *options, **keywords):
        rows = X.toarray() if sparse.issparse(X) else X
        path = solve(np.hstack([rows, np.eye(len(rows))]), y, *options, **keywords)
        return replace(path, coefs=path.coefs[..., : X.shape[1]])

    for name in ("min_norm_path", "max_margin_path"):
        monkeypatch.setattr(interpolators, name, partial(solve_with_identity_columns, getattr(interpolators, name)))
    assert sum(result["status"] == "passed" for result in check_estimator(estimator())) > 45


@pytest.mark.parametrize("estimator", [MinNormRegressor, MaxMarginClassifier])
def test_grid_search_over_a_pipeline_of_data_frames(estimator, rng):
    X = pd.DataFrame(rng.normal(size=(60, 300))).add_prefix("gene ")
    y = X["gene 0"] if estimator is MinNormRegressor else pd.Series(np.where(X["gene 0"] > 0, "ill", "well"))
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), estimator(fit_intercept=True))
    search = GridSearchCV(pipeline, {f"{estimator.__name__.lower()}__p": [1, 2]}, cv=3).fit(X, y)
    assert search.best_estimator_[-1].p == 1
    assert list(search.best_estimator_[-1].feature_names_in_) == list(X)
    assert search.score(X, y) == pytest.approx(1)


def test_p_2_is_the_hard_margin_svm(rng):
    X, y = rng.normal(size=(30, 50)), rng.integers(1, 3, 30)
    actual = MaxMarginClassifier(2, True).fit(X, y)
    expected = SVC(kernel="linear", C=1e6, tol=1e-9).fit(X, y)
    assert actual.support_.tolist() == sorted(expected.support_)
    np.testing.assert_allclose(actual.decision_function(X + 1), expected.decision_function(X + 1), atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("options", [{"least_squares": True}, {"penalty": 0.01}])
def test_every_check_passes_with_least_squares_or_a_penalty(options):
    assert sum(result["status"] == "passed" for result in check_estimator(MinNormRegressor(**options))) > 45


def test_several_classes_are_one_against_the_rest(rng):
    X = rng.normal(size=(30, 50))
    y = rng.choice(["a", "b", "c", "d"], 30)
    actual = MaxMarginClassifier(2, True).fit(sparse.csr_array(X), y)
    expected = OneVsRestClassifier(SVC(kernel="linear", C=1e6, tol=1e-9)).fit(X, y)
    np.testing.assert_allclose(actual.decision_function(X + 1), expected.decision_function(X + 1), atol=1e-5)
    assert actual.predict(sparse.csr_array(X)).tolist() == y.tolist()


def test_several_outputs_are_fitted_as_if_alone(rng):
    X = rng.normal(size=(10, 30))
    Y = rng.normal(size=(10, 2))
    together = MinNormRegressor(1.3, True).fit(X, Y).predict(X + 1)
    np.testing.assert_allclose(together[:, 1], MinNormRegressor(1.3, True).fit(X, Y[:, 1]).predict(X + 1), atol=1e-7)


def test_heavy_libraries_load_only_when_needed():
    code = "import sys; from interpolab import min_norm_path, typical_overlap, cone_program; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"cvxpy", "numba", "matplotlib", "sklearn", "jax", "snakemake", "pandas"} & set(loaded)


def test_a_pickle_that_names_the_released_module_loads():
    saved = pickle.dumps(MinNormRegressor(p=2).fit([[1, 2]], [10]), protocol=0)
    released = saved.replace(b"interpolab.estimators.interpolators", b"interpolab.estimators")
    assert released != saved
    assert pickle.loads(released).predict([[1, 2]]) == pytest.approx(10)


def test_rank_error_after_centring_names_fit_intercept(rng):
    X, y = rng.normal(size=(10, 30)), rng.normal(size=10)
    with pytest.raises(NotInterpolableError, match="fit_intercept"):
        make_pipeline(StandardScaler(), MinNormRegressor()).fit(X, y)
    assert make_pipeline(StandardScaler(), MinNormRegressor(fit_intercept=True)).fit(X, y).score(X, y) > 1 - 1e-9

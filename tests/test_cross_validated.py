import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import RidgeCV

from interpolab.estimators.cross_validated import fit_cross_validated

pytestmark = pytest.mark.filterwarnings("error")
X = np.random.default_rng(6).normal(size=(60, 90))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_lasso_finds_a_sparse_signal_that_the_ridge_spreads(task):
    y = np.sign(X[:, 0]) if task == "classification" else X[:, 0]
    lasso, ridge = (fit_cross_validated(name, task, X, y, True)[0] for name in ("lasso", "ridge"))
    assert lasso[0] / np.linalg.norm(lasso) > 0.95 > ridge[0] / np.linalg.norm(ridge) > 0.4


def test_the_ridge_in_the_span_of_the_rows_is_the_ordinary_one():
    y = X[:, 0] + 3
    coefs, intercept = fit_cross_validated("ridge", "regression", X, y, True)
    direct = RidgeCV(X.var(axis=0).sum() * np.logspace(-4, 3, 15)).fit(X, y)
    np.testing.assert_allclose(np.r_[coefs, intercept], np.r_[direct.coef_, direct.intercept_], atol=1e-8)


@pytest.mark.parametrize("name", ["lasso", "ridge"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_sparse_rows_give_the_dense_fit(name, task):
    values = X * (np.abs(X) > 1)
    y = np.sign(X[:, 0])
    dense, from_sparse = (
        fit_cross_validated(name, task, rows, y, False)[0] for rows in (values, sparse.csr_array(values))
    )
    np.testing.assert_allclose(from_sparse, dense, atol=0.02 * np.abs(dense).max())


@pytest.mark.parametrize("name", ["lasso", "ridge"])
def test_classes_with_one_training_row_or_none(name):
    codes = np.r_[2, np.arange(59) % 2]
    rows = X[:, :10] + 8 * np.eye(10)[codes]
    coefs, intercepts = fit_cross_validated(name, "classification", rows, codes, True, classes=4)
    assert coefs.shape == (4, 10)
    assert np.count_nonzero((rows @ coefs.T + intercepts).argmax(axis=1) != codes) <= 1
    assert coefs[2].argmax() == 2


@pytest.mark.parametrize("name", ["lasso", "ridge"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_fit_does_not_depend_on_the_unit_or_origin_of_the_features(name, task):
    rows, y = X[:, :10], np.sign(X[:, 0] + 0.8)
    scores = []
    for transformed in (rows, 1e-6 * rows, 1e6 * (rows + 5)):
        coefs, intercept = fit_cross_validated(name, task, transformed, y, True)
        scores.append(transformed @ coefs + intercept)
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, atol=1e-4)

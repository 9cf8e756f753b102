"""Splitting, imputation, scaling and label noise of a table."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from interpolab import InputError
from interpolab.datasets.dataset import Dataset
from interpolab.datasets.splits import SplitSettings, build_split, draw_replicate_rows, draw_table_rows

X = np.random.default_rng(4).normal(size=(50, 30)) * (np.random.default_rng(5).random((50, 30)) < 0.3)
X[:, :2] = [0.1, 0]  # These columns are constant.
X[:, 2] += 1e6
SIGNS = np.resize([1.0, -1.0], 50)
ORDER = np.random.default_rng(0).permutation(50)
TEST_ROWS, TRAIN_ROWS = ORDER[:10], ORDER[10:]


def draw_split(dataset, noise_levels=(0,), train_size=None, **settings):
    rng, settings = np.random.default_rng(0), SplitSettings(**settings)
    return build_split(dataset, settings, *draw_table_rows(dataset, settings, rng, train_size), rng, noise_levels)


@pytest.mark.parametrize("train_size", [None, 15])
def test_the_scaler_is_fitted_on_the_training_rows(train_size):
    train_rows = TRAIN_ROWS[:train_size]
    scaler = StandardScaler().fit(X[train_rows])
    split = draw_split(Dataset(X, SIGNS, 2), train_size=train_size)
    np.testing.assert_allclose(split.X_train, scaler.transform(X[train_rows]), atol=1e-12)
    np.testing.assert_allclose(split.X_test, scaler.transform(X[TEST_ROWS]), atol=1e-12)
    np.testing.assert_array_equal(split.noisy_targets, [SIGNS[train_rows]])
    np.testing.assert_array_equal(split.y_test, SIGNS[TEST_ROWS])


@pytest.mark.parametrize("has_missing_values", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("scale_on", ["train", "all"])
@pytest.mark.parametrize("scaling", ["standard", "unit_norm", "none"])
def test_sparse_and_dense_storage_give_the_same_rows(scaling, scale_on, fit_intercept, has_missing_values):
    values = np.where(np.eye(50, 30, dtype=bool) & has_missing_values, np.nan, X)
    datasets = [Dataset(values.copy(), SIGNS, 2), Dataset(sparse.csr_array(values), SIGNS, 2)]
    expected, actual = (
        draw_split(each, scaling=scaling, scale_on=scale_on, fit_intercept=fit_intercept) for each in datasets
    )
    assert expected.feature_offset is None
    np.testing.assert_allclose(actual.X_train.toarray() - actual.feature_offset, expected.X_train, atol=1e-8)
    np.testing.assert_allclose(actual.X_test.toarray() - actual.feature_offset, expected.X_test, atol=1e-8)
    assert actual.X_train.nnz < 0.5 * expected.X_train.size
    np.testing.assert_array_equal(datasets[0].X, values)
    np.testing.assert_array_equal(datasets[1].X.toarray(), values)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("magnitude", [1e-6, 1, 1e6])
def test_rounding_in_a_constant_column_is_not_amplified(magnitude, storage, rng):
    column = magnitude * rng.dirichlet(np.ones(7), 50).sum(axis=1)
    column[TEST_ROWS[0]] *= 0.9
    assert np.ptp(column[TRAIN_ROWS]) > 0
    split = draw_split(Dataset(storage(column[:, None]), SIGNS, 2))
    assert abs(split.X_train).max() == 0
    assert split.X_test[0, 0] == pytest.approx(-0.1 * magnitude)


def test_missing_values_are_filled_with_training_means():
    values = np.arange(50.0)[:, None] ** 2
    values[[TRAIN_ROWS[0], TEST_ROWS[0]]] = np.nan
    for scale_on in ("train", "all"):
        split = draw_split(Dataset(values, SIGNS, 2), scaling="none", scale_on=scale_on, fit_intercept=False)
        assert [split.X_train[0, 0], split.X_test[0, 0]] == pytest.approx([np.mean(TRAIN_ROWS[1:] ** 2)] * 2)


def test_scaling_on_all_rows():
    split = draw_split(Dataset(X, SIGNS, 2), scale_on="all", scaling="unit_norm", fit_intercept=False)
    np.testing.assert_allclose(np.linalg.norm(np.r_[split.X_train, split.X_test], axis=0), X.any(axis=0))


def test_flips_among_several_classes():
    dataset = Dataset(np.zeros((5000, 1)), np.arange(5000) % 4, 4)
    clean, low_noise, high_noise = draw_split(dataset, [0, 0.1, 0.3]).noisy_targets
    assert [np.sum(low_noise != clean), np.sum(high_noise != clean)] == [400, 1200]
    np.testing.assert_allclose(np.bincount((high_noise - clean) % 4)[1:], 400, atol=60)
    np.testing.assert_array_equal(draw_split(dataset, [0.3]).noisy_targets[0], high_noise)


def test_target_noise_is_in_standard_deviations():
    clean, noisy = draw_split(Dataset(np.zeros((5000, 1)), np.arange(5000.0), 0), [0, 0.5]).noisy_targets
    assert np.std(noisy - clean) / np.std(clean) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("settings", [{"test_size": 49}, {"train_size": 41}, {"train_size": 1}])
def test_sizes_that_exceed_the_table_are_rejected(settings):
    with pytest.raises(InputError, match="of the 50"):
        draw_split(Dataset(X, SIGNS, 2), **settings)


def test_an_official_split_never_trains_on_its_test_part(rng):
    dataset = Dataset(X, SIGNS, 2, test_row_count=8)
    train_rows, test_rows = draw_table_rows(dataset, SplitSettings(), rng, 21)
    assert test_rows.tolist() == list(range(42, 50))
    replicate_rows = draw_replicate_rows(dataset, train_rows, test_rows[:2], rng)
    assert sorted([*train_rows, *replicate_rows]) == list(range(42))
    with pytest.raises(InputError, match="`n` can be 21"):
        draw_replicate_rows(dataset, np.arange(22), test_rows, rng)
    with pytest.raises(InputError, match="n=43 exceeds the 42 rows"):
        draw_table_rows(dataset, SplitSettings(), rng, 43)

"""Experiments on tables and images, compared with scikit-learn on the same rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from interpolab import InputError, run_experiment
from interpolab.datasets import table_preparation


def run_on_data(data, estimators=("min_norm",), **block):
    return run_experiment({"data": data, "estimators": list(estimators), "metrics": ["error"], "trials": 2} | block)


def save_arrays(path, **arrays):
    np.savez(path, **arrays)
    return str(path)


def force_sparse_storage(monkeypatch):
    monkeypatch.setattr(table_preparation, "_MIN_SPARSE_CELLS", 0)
    monkeypatch.setattr(table_preparation, "_MAX_SPARSE_DENSITY", 1)


def test_sparse_storage_changes_no_result(tmp_path, monkeypatch, rng):
    counts = rng.poisson(np.repeat([0.12, 0.06], 20)[:, None], (40, 120))
    data = {"model": "table", "path": save_arrays(tmp_path / "counts.npz", X=counts, y=np.repeat([0, 1], 20))}
    estimators = ["min_norm", "max_margin", "ridge", {"method": "kernel", "kernel": "ntk"}, GaussianNB]
    expected = run_on_data(data | {"test_size": 0.5}, estimators)
    force_sparse_storage(monkeypatch)
    pd.testing.assert_series_equal(run_on_data(data | {"test_size": 0.5}, estimators)["error"], expected["error"])


@pytest.mark.parametrize("scale_on", ["train", "all"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_column_that_is_constant_up_to_rounding_is_not_fitted(is_sparse, scale_on, monkeypatch, rng):
    if is_sparse:
        force_sparse_storage(monkeypatch)
    X = np.c_[rng.normal(size=(60, 5)), rng.dirichlet(np.ones(7), 60).sum(axis=1)]
    X[-1, -1] = 0.9
    y = X[:, :5].sum(axis=1) + 0.1 * rng.normal(size=60)
    predictions = LinearRegression().fit(X[:48, :5], y[:48]).predict(X[48:, :5])
    arrays = {"X": X[:48], "y": y[:48], "X_test": X[48:], "y_test": y[48:]}
    trials = run_on_data({"task": "regression", "scale_on": scale_on, **arrays})
    np.testing.assert_allclose(trials["error"], np.mean((predictions - y[48:]) ** 2) / y.var(), rtol=1e-6)


def test_an_official_table_split_matches_a_scikit_learn_pipeline(tmp_path, rng):
    frame = pd.DataFrame({"a": rng.normal(size=60), "b": rng.normal(size=60), "site": rng.choice(list("uvw"), 60)})
    frame["label"] = frame["a"] + (frame["site"] == "u") + rng.normal(size=60)
    frame.loc[::7, "a"] = np.nan
    frame.iloc[1, :3] = frame.iloc[2, :3]  # These rows have equal features and different targets.
    frame["train"] = np.arange(60) % 4 > 0
    frame.to_csv(tmp_path / "t.csv", index=False)
    train, test = frame[frame["train"]], frame[~frame["train"]]
    encoder = make_column_transformer((SimpleImputer(), ["a", "b"]), (OneHotEncoder(drop="first"), ["site"]))
    model = make_pipeline(encoder, StandardScaler(), LinearRegression()).fit(train, train["label"])
    expected = np.mean((model.predict(test) - test["label"]) ** 2) / frame["label"].var(ddof=0)

    settings = {"task": "regression", "missing": "mean", "categorical": ["site"], "split_column": "train"}
    data = {"model": "table", "path": str(tmp_path / "t.csv"), **settings}
    trials = run_on_data(data)
    np.testing.assert_allclose(trials["error"], expected, rtol=1e-8)
    columns = ["outcome", "train_rows", "test_rows", "fixed_test_set"]
    assert trials[columns].drop_duplicates().to_numpy().tolist() == [["least squares", 45, 15, 1]]
    with pytest.raises(InputError, match="test_size"):
        run_on_data(data | {"test_size": 0.5})


def test_an_official_image_split_trains_on_the_entire_training_part_by_default(tmp_path, rng):
    labels = np.arange(90) % 3
    images = rng.normal(size=(90, 4, 4)) + labels[:, None, None] * np.eye(4)
    data = {
        "model": "images",
        "path": save_arrays(tmp_path / "train.npz", images=images[:60], labels=labels[:60]),
        "test_path": save_arrays(tmp_path / "test.npz", images=images[60:], labels=labels[60:]),
    }
    pixels = images.reshape(90, -1)
    expected = 1 - RidgeClassifier().fit(pixels[:60], labels[:60]).score(pixels[60:], labels[60:])
    trials = run_on_data(data, [RidgeClassifier])
    np.testing.assert_allclose(trials["error"], expected)
    assert (trials[["train_rows", "test_rows", "fixed_test_set"]] == [60, 30, 1]).all(axis=None)
    subsets = run_on_data(data | {"test_size": 10}, sweep={"n": [20, 30]}, metrics=["error", "variance"], trials=1)
    assert subsets[["train_rows", "test_rows"]].to_numpy().tolist() == [[20, 10], [30, 10]]
    with pytest.raises(InputError, match="test_size=31 exceeds the 30 images"):
        run_on_data(data | {"test_size": 31})


@pytest.mark.parametrize("model", ["table", "images"])
def test_the_noise_limit_depends_on_the_number_of_classes(model, tmp_path, rng):
    images, labels = rng.normal(size=(40, 6, 6)), np.arange(40) % 10
    path = save_arrays(tmp_path / "a.npz", images=images, labels=labels, X=images.reshape(40, -1), y=labels)
    data = {"model": model, "path": path, "n": 20}
    assert len(run_on_data(data, sweep={"noise": [0.5, 0.85]}, trials=1)) == 2
    with pytest.raises(InputError, match=r"below 0\.9 for 10 classes"):
        run_on_data(data | {"noise": 0.9})
    with pytest.raises(InputError, match=r"below 0\.5 for 2 classes"):
        run_on_data(data | {"noise": 0.5, "positive": [1, 2]})

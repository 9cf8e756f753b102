"""Random small experiments through `run`, each compared with plain numpy or scikit-learn on the same sample.

Every case must give the reference's number or raise an `InputError` or `UncertifiedError`, and few may raise.
The environment variable INTERPOLAB_DIFFERENTIAL_CASES sets the number of cases. This file uses only the public
interface, and reproduces the trials' random streams itself.
"""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from scipy.optimize import linprog, nnls
from scipy.spatial.distance import cdist, pdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler

from interpolab import InputError, UncertifiedError, run

CASE_COUNT = int(os.environ.get("INTERPOLAB_DIFFERENTIAL_CASES", "100"))
CASES_PER_TEST = 50
MAX_ERROR_FRACTION = 0.06
OUTDIR_FRACTION = 0.04
RELATIVE_TOLERANCE = 1e-5
MAX_CONDITION_NUMBER = 1e8  # Beyond this, the reference's own solve is too inaccurate to compare with.
TRIAL_COUNT = 2
PLUGIN_SOURCE = """
import numpy as np
from scipy import sparse

class Resampled:
    def __init__(self, path, n, task, is_sparse):
        self.arrays, self.n, self.convert = np.load(path), n, sparse.csr_array if is_sparse else np.asarray

    def sample(self, rng):
        X, y = self.arrays["X"], self.arrays["y"]
        train, test = np.split(rng.permutation(len(y)), [self.n])
        return self.convert(X[train]), y[train], self.convert(X[test]), y[test]

def score_quantile(model, sample, q=0.5):
    return np.quantile(model.predict(sample.X_test), q)
"""


@dataclass
class Split:
    """The sample of one trial. `has_intercept` is the default of the estimators for this data."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    n_classes: int
    has_intercept: bool = False
    error_scale: float = 1.0

    @property
    def targets(self):
        """One column, or one column of signs for each of more than two classes."""
        return np.where(self.y[:, None] == np.arange(3), 1.0, -1.0) if self.n_classes > 2 else self.y[:, None]


@dataclass
class ReferenceModel:
    """The scores of the rows X are `compute_terms(X) @ weights + intercept`, with one column for each target."""

    compute_terms: object
    weights: np.ndarray
    intercept: np.ndarray | float = 0.0
    condition_number: float = 1.0

    def compute_scores(self, X):
        """Return the scores of `X`, and the sum of the magnitudes of their terms."""
        terms = self.compute_terms(X)
        return terms @ self.weights + self.intercept, np.abs(terms) @ np.abs(self.weights) + np.abs(self.intercept)


def make_trial_rng(stream_name, trial):
    return np.random.default_rng(np.random.SeedSequence(0, spawn_key=(zlib.crc32(stream_name.encode()), trial)))


def choose_option(rng, options):
    return options[rng.integers(len(options))]


def draw_dataset(rng, row_count, n_classes, scale):
    """Return Gaussian features, or counts that a table stores sparse, with targets that depend on them."""
    labels = rng.permutation(row_count) % max(n_classes, 2)
    labels = (labels - labels[0]) % max(n_classes, 2)  # A table encodes the class of its first row as -1.
    if rng.random() < 0.25:
        X = rng.poisson(0.06 + 0.02 * labels[:, None], (row_count, 3100)).astype(float)
    else:
        d = choose_option(rng, [4, 9, 70])
        X = rng.normal(size=(row_count, d)) + 1.5 * np.eye(d)[labels] + choose_option(rng, [0, 3])
    if n_classes:
        return scale * X, 2 * labels - 1 if n_classes == 2 else labels
    return scale * X, 10 ** rng.uniform(-6, 6) * (X[:, :4].sum(axis=1) + rng.normal(size=row_count))


def draw_data(rng, directory, uses_outdir):
    """Return the `data` of a random experiment, and the sample of each trial."""
    n, test_size = int(rng.integers(18, 28)), 15
    scale = 10 ** rng.uniform(-6, 6)
    source = choose_option(rng, ["table", "table", "table", "plugin", "plugin", "linear"])
    if source == "linear":
        d, splits = choose_option(rng, [4, 70]), []
        for trial in range(TRIAL_COUNT):
            trial_rng = make_trial_rng("case", trial)
            X = trial_rng.standard_normal((n, d))
            # The mean squared error on these rows is the exact risk of a linear model without an intercept.
            X_test = np.sqrt(d) * np.eye(d)
            splits.append(Split(X, X[:, 0] + scale * trial_rng.standard_normal(n), X_test, X_test[:, 0], 0))
        return {"model": "linear", "n": n, "d": d, "sigma": scale}, splits

    n_classes = choose_option(rng, [0, 2, 2, 3])
    task = "classification" if n_classes else "regression"
    X, y = draw_dataset(rng, n + test_size, n_classes, scale)
    is_sparse = bool(rng.random() < 0.5)
    if source == "plugin":
        np.savez(directory / "rows.npz", X=X, y=y)
        orders = [make_trial_rng("case", trial).permutation(len(y)) for trial in range(TRIAL_COUNT)]
        splits = [Split(X[order[:n]], y[order[:n]], X[order[n:]], y[order[n:]], n_classes) for order in orders]
        data = {"model": "plugins.py:Resampled", "path": str(directory / "rows.npz"), "n": n, "task": task}
        return data | {"is_sparse": is_sparse}, splits

    scaling, has_intercept = choose_option(rng, ["standard", "none"]), bool(rng.random() < 0.7)
    splits = []
    for trial in range(TRIAL_COUNT):
        test, train = np.split(make_trial_rng("dataset", trial).permutation(len(y)), [test_size])
        scaler = StandardScaler(with_mean=has_intercept, with_std=scaling == "standard").fit(X[train])
        X_train, X_test = scaler.transform(X[train]), scaler.transform(X[test])
        splits.append(Split(X_train, y[train], X_test, y[test], n_classes, has_intercept, 1 if n_classes else y.var()))
    data = {"model": "table", "task": task, "test_size": test_size, "scaling": scaling, "fit_intercept": has_intercept}
    stored = sparse.csr_array(X) if is_sparse else X
    if uses_outdir:
        savemat(directory / "table.mat", {"X": stored, "y": y.astype(float)})
        return data | {"path": str(directory / "table.mat")}, splits
    return data | {"X": stored, "y": y}, splits


def fit_ridge(split, penalty):
    """Minimise |y - Xw - b|^2 / 2n + penalty |w|^2 / 2 by the SVD. Penalty 0 gives the minimum-norm solution."""
    X_mean, y_mean = split.X.mean(axis=0) * split.has_intercept, split.targets.mean(axis=0) * split.has_intercept
    U, singular_values, Vt = np.linalg.svd(split.X - X_mean, full_matrices=False)
    is_nonzero = singular_values > 1e-10 * singular_values[0]
    factors = np.where(is_nonzero, singular_values / (singular_values**2 + len(U) * penalty + ~is_nonzero), 0)
    weights = Vt.T @ (factors[:, None] * (U.T @ (split.targets - y_mean)))
    return ReferenceModel(np.asarray, weights, y_mean - X_mean @ weights)


def fit_basis_pursuit(split):
    """Minimise |w|_1 subject to Xw = y, as a linear program in unit scale."""
    X_scale, y_scale = np.abs(split.X).max(), np.abs(split.targets).max()
    constraints = np.hstack([split.X, -split.X]) / X_scale
    # At its default tolerances of 1e-7, HiGHS stops short of the minimum if the noise is near that level.
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    costs = np.ones(constraints.shape[1])
    solutions = [linprog(costs, A_eq=constraints, b_eq=y / y_scale, options=options).x for y in split.targets.T]
    positive, negative = np.split(np.array(solutions).T, 2)
    return ReferenceModel(np.asarray, (positive - negative) * y_scale / X_scale)


def fit_max_margin(split):
    """Minimise |w|_2 subject to y_i <x_i, w> >= 1, by Lawson and Hanson's least-distance programming."""
    scale, columns = np.abs(split.X).max(), []
    for y in split.targets.T:
        matrix = np.vstack([split.X.T * y / scale, np.ones(len(y))])
        target = np.eye(len(matrix))[-1]
        residual = matrix @ nnls(matrix, target)[0] - target
        columns.append(-residual[:-1] / residual[-1] / scale)
    return ReferenceModel(np.asarray, np.array(columns).T)


def compute_ntk(left, right, depth):
    """Return the NTK of a ReLU network, by the arc-cosine recursion in which every layer preserves the norms."""
    left_norms, right_norms = np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1)
    chords = cdist(left / left_norms[:, None], right / right_norms[:, None])
    angles = 2 * np.arcsin(np.minimum(chords / 2, 1))
    ntk = np.cos(angles)
    for _ in range(depth):
        cosines = (np.sin(angles) + (np.pi - angles) * np.cos(angles)) / np.pi
        ntk = cosines + ntk * (np.pi - angles) / np.pi
        angles = np.arccos(np.minimum(cosines, 1))
    return ntk * np.outer(left_norms, right_norms)


def fit_kernel(split, kernel, penalty, bandwidth=None, depth=None):
    """Solve (K + n penalty k I) a = y, where k is the mean of the diagonal of K."""
    bandwidth = bandwidth or np.median(pdist(split.X))

    def compute_terms(X):
        if kernel == "ntk":
            return compute_ntk(X, split.X, depth)
        distances = cdist(X, split.X) / bandwidth
        return np.exp(-(distances**2) / 2 if kernel == "rbf" else -distances)

    matrix = compute_terms(split.X)
    matrix += penalty * np.trace(matrix) * np.eye(len(matrix))
    offset = split.y.mean() if split.has_intercept and not split.n_classes else 0.0
    return ReferenceModel(
        compute_terms, np.linalg.solve(matrix, split.targets - offset), offset, np.linalg.cond(matrix)
    )


def fit_sklearn(split, estimator):
    """Fit `estimator`, and use its predictions as scores: for three classes, +1 for its class and else -1."""
    estimator.fit(split.X, split.y)

    def compute_terms(X):
        predictions = estimator.predict(X)[:, None]
        return np.where(predictions == np.arange(3), 1.0, -1.0) if split.n_classes > 2 else predictions

    return ReferenceModel(compute_terms, np.eye(split.targets.shape[1]))


def draw_estimator(rng, data, first):
    """Return an estimator's entry, a sweep, the function that fits its reference, and whether it is linear."""
    n, d = first.X.shape
    mean_square = float(np.mean(first.X**2))
    # At a tenth of the median distance, the scores of `rbf` are about 1e-20.
    bandwidth = float(np.median(pdist(first.X))) * choose_option(rng, [0.1, 0.3, 1])
    names = ["min_norm", "penalised"]
    if d == 70:  # The l1 solution is unique for these Gaussian features, and any labels are separable.
        names += ["basis_pursuit", "max_margin"] if first.n_classes else ["basis_pursuit"]
    if data["model"] != "linear":
        names += ["rbf", "laplace", "ntk"]
        names += ["KernelRidge"] * (first.n_classes < 3)
        if not data.get("is_sparse"):  # A user's sparse rows reach a plug-in as they are.
            names += ["Ridge"] * (first.n_classes < 3) + ["GaussianNB"] * (first.n_classes > 0)
    name = choose_option(rng, names)

    if name == "min_norm":
        return {"method": name}, {}, lambda split: fit_ridge(split, 0), True
    if name == "penalised":
        penalty = mean_square * 10 ** rng.uniform(-3, 3)
        return {"method": name, "penalty": penalty}, {}, lambda split: fit_ridge(split, penalty), True
    if name == "basis_pursuit" and not first.has_intercept:
        return {"method": "min_norm", "p": 1}, {}, fit_basis_pursuit, True
    if name == "max_margin" and not first.has_intercept:
        return {"method": name}, {}, fit_max_margin, True
    if name in ("basis_pursuit", "max_margin"):  # Centred rows have rank n - 1, so this is least squares.
        entry = {"method": "min_norm", "fit_intercept": False}
        return entry, {}, lambda split: fit_ridge(Split(**vars(split) | {"has_intercept": False}), 0), True
    if name in ("rbf", "laplace", "ntk"):
        options = {"depth": 2} if name == "ntk" else choose_option(rng, [{}, {"bandwidth": bandwidth}])
        options |= {"kernel": name, "penalty": choose_option(rng, [0, 0, 1e-3])}
        return {"method": "kernel", **options}, {}, lambda split: fit_kernel(split, **options), False
    k = int(rng.integers(1, 30))
    if name == "KernelRidge":
        options = {"kernel": "rbf", "gamma": 0.5 / bandwidth**2}
        entry = {"method": "sklearn.kernel_ridge:KernelRidge", "alpha": "k / 10", **options}
        return entry, {"k": [k]}, lambda split: fit_sklearn(split, KernelRidge(alpha=k / 10, **options)), False
    if name == "Ridge":
        entry = {"method": "sklearn.linear_model:Ridge", "alpha": f"k * {n * mean_square!r}"}
        return entry, {"k": [k]}, lambda split: fit_sklearn(split, Ridge(k * n * mean_square)), False
    return {"method": "sklearn.naive_bayes:GaussianNB"}, {}, lambda split: fit_sklearn(split, GaussianNB()), False


def compute_metric_bounds(metric, model, split, quantile):
    """Return the interval of values that the reference `model` allows for `metric`."""
    X, y = (split.X, split.y) if metric == "train_error" else (split.X_test, split.y_test)
    scores, magnitudes = model.compute_scores(X)
    errors = RELATIVE_TOLERANCE * magnitudes
    if metric == "norm":
        return np.linalg.norm(model.weights) * (1 + RELATIVE_TOLERANCE * np.array([-1, 1]))
    if metric == "score_quantile":
        return np.quantile(scores - errors, quantile), np.quantile(scores + errors, quantile)
    if not split.n_classes:
        residuals = np.abs(scores[:, 0] - y)
        lower, upper = np.maximum(residuals - errors[:, 0], 0), residuals + errors[:, 0]
        return np.mean(lower**2) / split.error_scale * (1 - 1e-12), np.mean(upper**2) / split.error_scale * (1 + 1e-12)
    if split.n_classes == 2:
        margins, errors = y * scores[:, 0], errors[:, 0]
    else:
        is_true_class = y[:, None] == np.arange(3)
        margins = scores[is_true_class] - np.where(is_true_class, -np.inf, scores).max(axis=1)
        errors = 2 * errors.max(axis=1)
    return np.mean(margins < -errors) - 1e-12, np.mean(margins <= errors) + 1e-12


def run_case(seed, directory):
    """Run the case `seed`. Return its mismatches, or raise the error that `run` raised."""
    rng = np.random.default_rng([2026, seed])
    uses_outdir = rng.random() < OUTDIR_FRACTION
    data, splits = draw_data(rng, directory, uses_outdir)
    entry, sweep, fit_reference, is_linear = draw_estimator(rng, data, splits[0])
    metrics = ["risk", "train_error"] + ["norm"] * is_linear
    quantile = round(rng.uniform(), 2)
    if data["model"] != "linear" and rng.random() < 0.15:
        metrics.append("plugins.py:score_quantile")
        sweep["q"] = [quantile]
    block = {"name": "case", "data": data, "estimators": [entry], "sweep": sweep, "metrics": metrics}
    trials = run(block | {"trials": TRIAL_COUNT}, outdir=directory / str(seed) if uses_outdir else None).trials

    mismatches = []
    for split, (_, row) in zip(splits, trials.iterrows(), strict=True):
        model = fit_reference(split)
        if model.condition_number > MAX_CONDITION_NUMBER:
            continue
        for metric in (name.removeprefix("plugins.py:") for name in metrics):
            lower, upper = compute_metric_bounds(metric, model, split, quantile)
            if not lower <= row[metric] <= upper:
                settings = {key: value for key, value in data.items() if key not in ("X", "y", "path")}
                mismatches.append(
                    f"case {seed}: {metric} is {row[metric]:.8g}, expected {lower:.8g} to {upper:.8g}; "
                    f"{entry}, {sweep}, {settings}, d={split.X.shape[1]}"
                )
    return mismatches


@pytest.mark.parametrize("first_seed", range(0, CASE_COUNT, CASES_PER_TEST))
def test_random_experiments_match_their_references(first_seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plugins.py").write_text(PLUGIN_SOURCE)
    mismatches, errors = [], []
    for seed in range(first_seed, first_seed + CASES_PER_TEST):
        try:
            mismatches += run_case(seed, tmp_path)
        except (InputError, UncertifiedError) as error:
            errors.append(f"case {seed}: {error}")
    print(*errors, sep="\n")
    assert not mismatches, "\n".join(mismatches)
    assert len(errors) <= MAX_ERROR_FRACTION * CASES_PER_TEST, "\n".join(errors)

"""The finite-size risk predictions, against simulation and closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.linear_model import Lasso, Ridge

from interpolab import InputError, max_margin_path, min_norm_path, predict_classification, predict_regression
from interpolab.datasets.noise import flip_labels
from interpolab.theory import rates, risk
from interpolab.theory.risk import predict_risk
from interpolab.theory.shrinkage import compute_prox_moments

INDEX = np.arange(1.0, 1001)
UNIT_VARIANCES, E_1 = np.ones(1000), np.eye(1, 1000)[0]
CASES = {  # Each case is a pair (variances, true coefficients).
    "5-sparse": (UNIT_VARIANCES, (INDEX <= 5) / np.sqrt(5)),
    "decaying truth": (UNIT_VARIANCES, 1 / INDEX / np.linalg.norm(1 / INDEX)),
    "slow spectrum": (INDEX**-0.5, E_1),
    "fast spectrum": (1 / INDEX, E_1),
}


def test_regression_at_p_2_has_a_closed_form():
    n, d, sigma = 100, 5000, 0.7
    predicted = predict_regression(n, d, 2, sigma)
    assert predicted.risk == pytest.approx(1 - n / d + sigma**2 * n / (d - n), rel=1e-6)
    assert predicted.bias == pytest.approx((1 - n / d) ** 2, rel=1e-6)


def test_basis_pursuit_recovers_a_noiseless_truth():
    assert predict_regression(100, 5000, 1, 0).risk == 0


@pytest.mark.parametrize(("task", "noise"), [("regression", 0.5), ("classification", 0), ("classification", 0.15)])
def test_predictions_match_simulation(task, noise, rng):
    n, d, ps = 80, 900, [1, 1.1, 1.3, 2]

    def run_trial():
        X = rng.normal(size=(n, d))
        if task == "regression":
            return np.sum((min_norm_path(X, X[:, 0] + noise * rng.normal(size=n), ps).coefs - E_1[:d]) ** 2, axis=1)
        coefs = max_margin_path(X, flip_labels(rng, np.sign(X[:, 0]), [noise])[0], ps).coefs
        return np.arccos(coefs[:, 0] / np.linalg.norm(coefs, axis=1)) / np.pi

    predict, name = (predict_regression, "risk") if task == "regression" else (predict_classification, "error")
    simulated = np.mean([run_trial() for _ in range(150)], axis=0)
    np.testing.assert_allclose([getattr(predict(n, d, p, noise), name) for p in ps], simulated, rtol=0.05)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_any_covariance_and_truth_match_simulation(case, rng):
    variances, truth = CASES[case]
    ps, risks = [1, 1.2, 1.5, 2], []
    for _ in range(200):
        X = rng.normal(size=(100, 1000)) * np.sqrt(variances)
        risks.append((min_norm_path(X, X @ truth + rng.normal(size=100), ps).coefs - truth) ** 2 @ variances)
    predicted = [predict_risk(100, variances, truth, p, 1).risk for p in ps]
    np.testing.assert_allclose(predicted, np.mean(risks, axis=0), rtol=0.05)


@pytest.mark.parametrize("d", [60, 100, 300])
@pytest.mark.parametrize(("p", "estimator"), [(1, Lasso(0.1)), (2, Ridge(100 * 0.1))])
def test_penalties_match_scikit_learn(p, estimator, d, rng):
    variances, truth, risks = 3 * INDEX[:d] ** -0.5, 1 / INDEX[:d], []
    for _ in range(200):
        X = rng.normal(size=(100, d)) * np.sqrt(variances)
        fit = estimator.set_params(fit_intercept=False).fit(X, X @ truth + rng.normal(size=100))
        risks.append((fit.coef_ - truth) ** 2 @ variances)
    assert predict_risk(100, variances, truth, p, 1, 0.1).risk == pytest.approx(np.mean(risks), rel=0.05)


@pytest.mark.parametrize("p", [1, 1.01, 1.5, 3, 20])
@pytest.mark.parametrize(("mean", "t"), [(0, 2), (1.5, 0.3), (12, 4)])
def test_prox_moments_agree_with_a_fine_grid(mean, t, p):
    g = np.arange(-9, 9, 0.001)
    magnitudes = np.geomspace(1e-200, 25, 500_000)
    w = np.sign(mean + g) * np.interp(np.abs(mean + g), magnitudes + t * magnitudes ** (p - 1), magnitudes)
    weights = 0.001 * stats.norm.pdf(g)
    expected = weights @ (g * w), weights @ (w - mean) ** 2, (weights @ w - mean) ** 2
    np.testing.assert_allclose(np.ravel(compute_prox_moments(np.array([mean]), np.log([t]), p)), expected, 1e-4, 1e-9)


def test_binned_ridge_matches_its_closed_form(rng):
    n, variances, truth = 200, rng.lognormal(0, 2, 50_000), rng.standard_t(3, 50_000) / 500
    t = optimize.brentq(lambda t: np.sum(variances / (variances + t)) - n * (1 - 3 / t), 1, 1e9)
    bias = variances * truth**2 @ (t / (variances + t)) ** 2
    variance_factor = np.sum((variances / (variances + t)) ** 2) / n
    predicted = predict_risk(n, variances, truth, 2, 0.5, 3)
    assert (predicted.risk, predicted.bias) == pytest.approx(
        ((bias + 0.25 * variance_factor) / (1 - variance_factor), bias), rel=0.01
    )


@pytest.mark.parametrize("p", [1, 1.3, 4])
def test_risk_is_invariant_to_binning_units_and_root_finder(p, monkeypatch):
    variances, truth = 1 / INDEX[:400], (-1) ** INDEX[:400] / INDEX[:400]
    expected = predict_risk(50, variances, truth, p, 0.5).risk
    assert predict_risk(50, 1e12 * variances, 1e-9 * truth, p, 5e-4).risk == pytest.approx(1e-6 * expected, rel=1e-4)
    monkeypatch.setattr(risk, "fsolve", lambda _, start, **options: [start])
    assert predict_risk(50, variances, truth, p, 0.5).risk == pytest.approx(expected, rel=1e-6)
    monkeypatch.undo()
    monkeypatch.setattr(risk, "_bin_coordinates", lambda s, signals, _: risk._Bins(np.ones(400), np.log(s), signals))
    assert predict_risk(50, variances, truth, p, 0.5).risk == pytest.approx(expected, rel=0.003)


def test_the_two_predictors_agree():
    general = predict_risk(100, UNIT_VARIANCES, E_1, 1.2, 1, 0.05)
    assert vars(predict_regression(100, 1000, 1.2, 1, 0.05)) == pytest.approx(vars(general))


def test_few_columns_give_least_squares_and_a_peak():
    risks = [predict_risk(100, UNIT_VARIANCES[:d], E_1[:d], 1.5, 2).risk for d in (33, 98, 99, 100, 101, 102)]
    assert risks[:5] == [2, 392, np.inf, np.inf, np.inf]
    assert 100 < risks[5] < np.inf
    assert predict_risk(100, UNIT_VARIANCES[:100], E_1[:100], 1.5, 0).risk == 0
    assert predict_risk(100, INDEX <= 33, E_1, 1.5, 2).risk == 2  # Constant columns are ignored.


@pytest.mark.parametrize(
    "change",
    [
        {"n": 1},
        {"p": 0.5},
        {"p": np.inf},
        {"sigma": -1},
        {"penalty": np.nan},
        {"variances": -UNIT_VARIANCES},
        {"truth": [1]},
    ],
)
def test_invalid_arguments_raise(change):
    with pytest.raises(InputError, match=next(iter(change))):
        predict_risk(**{"n": 100, "variances": UNIT_VARIANCES, "truth": E_1, "p": 1.5, "sigma": 1} | change)


@pytest.mark.parametrize(("beta", "p"), [(1.5, 1.1), (2.5, 1.1), (2.5, 1.3), (2, 1.4), (1.25, 1.7), (3, 1.5)])
def test_the_conjectured_exponent_is_the_predictions_slope(beta, p):
    n = 10 ** min(17 / (beta - 1), 16)
    smaller, larger = (predict_classification(size, size**beta, p, 0.1).risk for size in (n / 10, n))
    assert np.log10(larger / smaller) == pytest.approx(rates.conjectured_classification_exponent(beta, p), abs=0.05)


def test_basis_pursuit_follows_one_over_log():
    for aspect in (10, 1e3, 1e12):
        assert predict_regression(1e6, 1e6 * aspect, 1, 0.5).risk == pytest.approx(0.25 / np.log(aspect), rel=0.06)


def test_underparametrised_classification_raises():
    with pytest.raises(InputError, match="n < d"):
        predict_classification(100, 50, 1.5, 0.1)


def test_exponents_at_their_breakpoints():
    np.testing.assert_allclose(rates.regression_exponent(np.array([1, 1.75, 4, 6]), 1.1), [0, -0.75, -0.3, 0])
    np.testing.assert_allclose(rates.classification_exponent(np.array([1.5, 2.1, 4]), 1.1), [-0.5, -1, -0.45])
    np.testing.assert_allclose(rates.uniform_convergence_exponent(np.array([1, 2.75, 6]), 1.1), [0, -0.25, 0])

"""A custom data generator and a custom estimator. The config can set or sweep the arguments of each class."""

import numpy as np

from interpolab import Sample


class SparseWaves:
    """Cosine features of a point in [0, 1], of which the third is the target."""

    def __init__(self, n=40, d=300, sigma=0.1):
        self.n = n
        self.d = d
        self.sigma = sigma

    def compute_features(self, points):
        return np.sqrt(2) * np.cos(np.pi * np.outer(points, np.arange(1, self.d + 1)))

    def sample(self, rng):
        """Draw a sample using only `rng`, so that every estimator sees the same data in a trial."""
        X = self.compute_features(rng.random(self.n))
        X_test = self.compute_features(rng.random(500))
        noise = self.sigma * rng.standard_normal(self.n)
        return Sample(X, X[:, 2] + noise, X_test=X_test, y_test=X_test[:, 2])


class MirrorDescent:
    """Mirror descent on the squared loss with the potential |w|_p^2 / 2. Its limit is the min-lp-norm interpolator."""

    def __init__(self, p=1.5, steps=100):
        self.p = p
        self.steps = steps

    def fit(self, X, y):
        q = self.p / (self.p - 1)
        step_size = (self.p - 1) / np.linalg.norm(X, 2) ** 2
        dual = np.zeros(X.shape[1])
        self.coef_ = np.zeros(X.shape[1])
        for _ in range(self.steps):
            dual += step_size * (y - X @ self.coef_) @ X
            dual_norm = np.linalg.norm(dual, q)
            self.coef_ = dual_norm * np.sign(dual) * (np.abs(dual) / dual_norm) ** (q - 1)
        return self

    def predict(self, X):
        return X @ self.coef_

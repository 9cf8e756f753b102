import numpy as np


class TopFeatures:
    """Least squares on the features that are most correlated with the target."""

    def __init__(self, count=5):
        self.count = count

    def fit(self, X, y):
        best = np.argsort(-np.abs(y @ X) / np.linalg.norm(X, axis=0))[: self.count]
        self.coef_ = np.zeros(X.shape[1])
        self.coef_[best] = np.linalg.lstsq(X[:, best], y)[0]

    def predict(self, X):
        return X @ self.coef_

"""Estimators with the scikit-learn interface."""

import lazy_loader

# Pickles of release 0.2 name the two classes here.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"interpolators": ["MaxMarginClassifier", "MinNormRegressor"]}
)

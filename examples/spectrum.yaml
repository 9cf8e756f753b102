# The faster the features' variances decay, the larger the best p. The lines are the predicted risk.
#   interpolab run spectrum --configfile examples/spectrum.yaml
experiments:
  - name: spectrum
    data: {model: linear, n: 100, d: 1000, sigma: 1, covariance: power_law}
    estimators: [min_norm, predicted]
    sweep: {p: [1, 1.1, 1.2, 1.3, 1.5, 1.75, 2], decay: [0, 0.5, 1]}
    trials: 100
    claims: [{best_is_interior: p, estimator: min_norm}]

# Ridgeless least squares against gamma = d / n, with its predicted risk (Hastie, Montanari, Rosset and Tibshirani 2022).
# The variance peaks at gamma = 1. At larger gamma the rows span less of the true coefficients, so the bias grows.
#   interpolab run ridgeless --configfile examples/ridgeless.yaml
experiments:
  - name: ridgeless
    data: {model: linear, n: 200, d: "gamma * n"}
    estimators: [min_norm, predicted]
    sweep: {gamma: [0.1, 0.3, 0.5, 0.7, 0.85, 1.2, 1.5, 2, 3, 5, 10], sigma: [0.5, 1]}
    metrics: [risk, bias, variance]
    trials: 100
    plot: {x: gamma, log: x, names: {gamma: '$\gamma = d / n$', sigma: '$\sigma$'}}
    claims: [{agrees_with: predicted, within: 0.2}]

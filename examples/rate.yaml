# The decay rate of the risk along d = n^1.5. The lower bound for interpolators, sigma^2 n / d, has log-log slope -0.5.
#   interpolab run rate --configfile examples/rate.yaml
experiments:
  - name: rate
    data: {model: linear, d: "n ** 1.5", sigma: 1}
    estimators: [min_norm, predicted]
    sweep: {n: [50, 100, 200, 400], p: [1.1, 1.2]}
    trials: {until_decided: 200}
    plot: {x: n, log: [x, y], ylabel: 'excess risk $R(\hat w)$'}
    claims: [{slope: n, equals: -0.5, within: 0.15}, {agrees_with: predicted, within: 0.05}]

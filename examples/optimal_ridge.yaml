# Ridge regression with its best penalty, against the minimum-l2-norm fit, whose risk peaks at n = d.
# The summary's column best_penalty is near the optimal value, sigma^2 d / n.
#   interpolab run optimal_ridge --configfile examples/optimal_ridge.yaml
experiments:
  - name: optimal_ridge
    data: {model: linear, d: 100, sigma: 0.5}
    estimators: [min_norm, {method: penalised, best_over: penalty}]
    sweep: {n: [25, 50, 100, 200], penalty: {from: 1.0e-3, to: 10, count: 13, log: true}}
    plot: {log: [x, y]}

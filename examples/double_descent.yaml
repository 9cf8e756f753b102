# The risk peaks where the number of features d equals the number of samples n, unless a penalty is tuned.
#   interpolab run double_descent --configfile examples/double_descent.yaml
experiments:
  - name: double_descent
    data: {model: linear, n: 100, sigma: 0.5}
    estimators:
      - {method: min_norm}
      - {method: "sklearn.linear_model:RidgeCV"}
    sweep: {d: [25, 50, 80, 95, 105, 125, 200, 400, 1000], p: [1, 1.2, 2]}
    metrics: [risk]
    trials: 50
    plot: {x: d, log: [x, y]}
    claims: [{best_is_interior: p, where: {d: 1000}}]

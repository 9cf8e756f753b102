# The phase diagram of basis pursuit (Donoho and Tanner): the probability that the minimum-l1-norm interpolator
# recovers sparse coefficients exactly, against delta = n / d and rho = sparsity / n.
#   interpolab run phase_transition --configfile examples/phase_transition.yaml
experiments:
  - name: phase_transition
    data: {model: linear, d: 200, n: "delta * d", sparsity: "max(1, rho * delta * d)", sigma: 0}
    estimators: [{method: min_norm, p: 1}]
    sweep: {delta: {from: 0.1, to: 0.9, count: 9}, rho: {from: 0.1, to: 0.9, count: 9}}
    metrics: [recovery]
    plot: {kind: heatmap, x: delta, y: rho}

# The implicit bias of mirror descent: its iterates converge to the interpolator of minimum lp norm.
# One run per trial and value of p serves all values of `steps`.
#   interpolab run implicit_bias --configfile examples/implicit_bias.yaml
experiments:
  - name: implicit_bias
    data: {model: linear, n: 30, d: 300}
    estimators: [min_norm, mirror_descent]
    sweep: {p: [1.2, 1.5, 2], steps: [10, 100, 1000, 10000]}
    metrics: [risk, {distance_to: min_norm}]
    plot: {x: steps, log: x}

# A custom estimator and a custom data generator. The path of their file is relative to the working directory.
#   interpolab run own_code --configfile examples/own_code.yaml
experiments:
  - name: own_code
    data: {model: "examples/mine.py:SparseWaves", d: 300}
    estimators:
      - {method: min_norm}
      - {method: "examples/mine.py:MirrorDescent", label: mirror descent, steps: 200}
    sweep: {n: [20, 40, 80], p: [1.2, 2]}
    trials: 20
    plot: {x: n, log: [x, y]}
    claims: [{decreases_with: n, where: {p: 1.2}}]

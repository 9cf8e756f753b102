experiments:
  - name: kernels
    data: {model: images, path: stripes.npz, negative: [0], positive: [1], test_size: 20}
    estimators: [{method: kernel, kernel: cntk, depth: 2}, {method: kernel, kernel: laplace}]
    sweep: {n: [10, 40]}
    trials: 24
    chunk: 12
    claims: [{decreases_with: n}]
  - name: norms
    data: {model: linear, n: 10, d: 30}
    estimators: [min_norm]
    sweep: {p: [1, 2], sigma: [0, 1]}
    metrics: [risk, norm]
    trials: 24
    claims: [{increases_with: sigma}]
style: {formats: [png], width: 3}

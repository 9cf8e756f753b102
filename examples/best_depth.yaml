# The best depth of the convolutional neural tangent kernel, by training set size and fraction of flipped labels.
#   interpolab run best_depth --configfile examples/best_depth.yaml
experiments:
  - name: best_depth
    data: {model: images, name: mnist, negative: [2, 4], positive: [3, 5], pixel_mean: 33.3, test_size: 1000}
    estimators: [{method: kernel, kernel: cntk}]
    sweep: {depth: [1, 2, 4, 7, 12, 20, 32, 50], n: [50, 200, 800], noise: [0, 0.1, 0.2]}
    metrics: [error]
    trials: 50
    plot: {x: depth, colour: noise, log: x}
    claims: [{best_is_interior: depth, where: {noise: 0.2}}]

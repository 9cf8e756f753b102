# The test error of the convolutional neural tangent kernel, by depth and pooling size. It takes several CPU minutes.
#   interpolab run pooling --configfile examples/pooling.yaml
experiments:
  - name: pooling
    data: {model: images, name: mnist, negative: [0, 2, 4], positive: [1, 3, 5], pixel_mean: 33.3, n: 100, test_size: 100}
    estimators: [{method: kernel, kernel: cntk}]
    sweep: {depth: [1, 2, 4, 8], pooling: [1, 4, 8, 16, all], noise: [0, 0.2]}
    metrics: [error]
    trials: 10
    plot: {x: depth, colour: pooling, log: x}

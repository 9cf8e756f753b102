# Six kernels on the same draws of MNIST. How much does a ridge penalty help each one as the label noise grows?
#   interpolab run six_kernels --configfile examples/six_kernels.yaml
experiments:
  - name: six_kernels
    data: {model: images, name: mnist, negative: [0, 2, 4], positive: [1, 3, 5], pixel_mean: 33.3, n: 300, test_size: 500}
    estimators: [kernel]
    sweep: {kernel: [cntk, cnngp, ntk, nngp, rbf, laplace], noise: [0, 0.1, 0.2, 0.3], penalty: [0, 0.001]}
    metrics: [error]
    trials: 20
    plot: {x: noise, colour: kernel}

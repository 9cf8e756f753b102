# Learning curves of three ridgeless kernels on MNIST, tested on its 10,000 official test images.
#   interpolab run mnist_learning_curves --configfile examples/mnist_learning_curves.yaml
experiments:
  - name: mnist_learning_curves
    data: {model: images, name: mnist_full, split: official}
    estimators:
      - {method: kernel, kernel: cntk, depth: 5}
      - {method: kernel, kernel: ntk, depth: 3}
      - {method: kernel, kernel: laplace}
    sweep: {n: [1250, 2500, 5000, 10000, 20000]}
    metrics: [error]
    trials: 1
    plot: {x: n, log: [x, y]}

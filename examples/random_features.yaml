# Double descent with random Fourier features on the ten digits of MNIST (Belkin, Hsu, Ma and Mandal 2019).
# The error and the norm peak where the width equals n, and then decrease towards those of the RBF kernel.
#   interpolab run random_features --configfile examples/random_features.yaml
experiments:
  - name: random_features
    data: {model: images, name: mnist, n: 500, test_size: 1000}
    estimators:
      - {method: min_norm, feature_map: fourier, label: random features}
      - {method: kernel, kernel: rbf}
    sweep: {width: [50, 100, 200, 350, 450, 500, 550, 700, 1000, 2000, 5000]}
    metrics: [error, norm]
    trials: 10
    plot: {x: width, log: [x, y]}
    claims: [{beats: random features, estimator: rbf}]

# The classifiers of Chen & El Alaoui, by signal-to-noise ratio and required margin kappa.
#   interpolab run snr_and_kappa --configfile examples/snr_and_kappa.yaml
experiments:
  - name: snr_and_kappa
    data: {d: 200, alpha: 0.5}
    estimators: [lp, gd, typical]
    sweep: {snr: [0.5, 1, 2, 4, 8], kappa: [0, 0.3], model: [gmm, logistic]}
    metrics: [overlap]
    trials: 20
    plot: {log: [x]}
    claims: [{beats: typical, estimator: lp}]

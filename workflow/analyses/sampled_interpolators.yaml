# Uniformly sampled interpolators against Chen & El Alaoui's theory of the typical one.
# Parameters: the section `sampled_interpolators` of config.yaml.
__variables__:
  curve_points: ?list(product(["gmm", "logistic"], [d], alphas, kappas))
  histogram_points: ?list(product(["gmm", "logistic"], histogram_dimensions, [histogram_alpha], [histogram_kappa]))

caption: Uniformly drawn interpolators against the theory of the typical one.
hooks: interpolab.analyses.hooks.sampled_interpolators

data:
  model: interpolab.experiments.generators.branches:SignedRows
  snr: ?snr
metrics: [overlap]
variants:
  ?for label, points, first_branch in [("curve", curve_points, 0), ("histogram", histogram_points, len(curve_points))]:
    - estimators:
        - method: interpolab.experiments.methods.sampling:TwoChainSampler
          label: ?label
          draws: ?draws
      sweep:
        # Each point has its own branch of the random stream, so the points are independent.
        ?for branch, (law, dimension, alpha, kappa) in enumerate(points, first_branch):
          - law: ?law
            d: ?dimension
            alpha: ?alpha
            kappa: ?kappa
            branch: ?branch
trials: ?trials
chunk: ?chunk

inputs:
  theory:
    solve: overlaps
    sweep:
      ?for model in ["gmm", "logistic"]:
        - model: ?model
          alpha: ?alphas + np.linspace(alphas[0], alphas[-1], 20).round(6).tolist()
          kappa: ?kappas
          snr: ?snr
        - model: ?model
          alpha: ?histogram_alpha
          kappa: ?histogram_kappa
          snr: ?snr

plot:
  title: Sampled interpolators against the theory
  subtitle: ?f"$d = {d}$, snr {snr:g}; mean and standard error of {{trials}} data sets"

tolerance:
  amount: ?SAMPLING_TOLERANCE
  columns: x|x_se|q|q_se|spread|share
  ignored: unmixed

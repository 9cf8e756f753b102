# The main theorem of Chen & El Alaoui is about tails. Multilevel splitting measures them, and the volume too.
# Parameters: the section `measured_tails` of config.yaml.
caption: The tails of the overlap and the volume of the interpolators, measured by splitting.
hooks: interpolab.analyses.hooks.measured_tails

data:
  model: interpolab.experiments.generators.branches:SignedRows
  alpha: ?alpha
  snr: ?snr
estimators:
  - method: interpolab.experiments.methods.sampling:LogFraction
    kappa: ?kappa
    particles: ?particles
sweep:
  # The data and the splitting have their own branches of the random stream at each dimension and model.
  ?for index, (d, model) in enumerate(product(dimensions, overlaps)):
    ?for measure in ["volume", *overlaps[model]]:
      - law: ?model
        d: ?d
        branch: ?2 * index
        method_branch: ?2 * index + 1
        measure: ?measure
        ?if measure != "volume":
          x: ?overlaps[model][measure]
metrics: []
trials: ?trials
chunk: ?chunk

inputs:
  theory:
    solve: overlaps
    sweep: &theory_points
      model: ?list(overlaps)
      alpha: ?alpha
      kappa: ?kappa
      snr: ?snr
  rates:
    solve: rates
    sweep: {<<: *theory_points, measure: [uniform, posterior]}

parameters:
  particles: ?particles

plot:
  title: Measured tails against the rate function
  subtitle: >-
    ?rf"$\alpha = {alpha:g}$, $\kappa = {kappa:g}$, snr {snr:g}; mean and standard error of {{trials}} data sets"

tolerance:
  amount: ?SAMPLING_TOLERANCE
  columns: measured|se

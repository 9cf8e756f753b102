# Section 3.3 of Chen & El Alaoui: the gap between the algorithms and a typical interpolator closes as alpha grows.
# Parameters: the section `closing_gap` of config.yaml.
__definitions__:
  - from interpolab.theory.capacity import capacity
__variables__:
  capacities: '?{model: float(capacity(model, kappa, snr).alpha) for model in ["gmm", "logistic"]}'
  # Each alpha gives a whole number of rows, so that the theory is solved at the simulated alpha.
  alphas: >-
    ?{model: sorted({max(round(fraction * limit * d), 1) / d for fraction in capacity_shares})
    for model, limit in capacities.items()}
  # Each panel varies one of alpha, snr and kappa, and holds the other two fixed.
  panels: >-
    ?[(axis, dict(model=model, alpha=alpha, kappa=kappa, snr=snr) | {axis: values})
    for model in capacities for axis, values in [("alpha", alphas[model]), ("snr", snrs), ("kappa", kappas)]]
  theory_fractions: ?np.linspace(0.02, 0.92, 16).tolist() + [0.96, 0.98, 0.992, 0.999]

caption: The LP, gradient descent and sampled interpolators up to the capacity, and against snr and kappa.
hooks: interpolab.analyses.hooks.closing_gap

data:
  d: ?d
estimators: [gd, lp, typical]
sweep: ?[grid for axis, grid in panels]
metrics: [overlap]
trials: ?trials
chunk: ?chunk

inputs:
  theory:
    solve: overlaps
    sweep:
      - <: ?[grid for axis, grid in panels]
      - <:
          ?for model, limit in capacities.items():
            - model: ?model
              alpha: ?[round(fraction * limit, 4) for fraction in theory_fractions]
              kappa: ?kappa
              snr: ?snr

parameters:
  panels: ?[dict(against=axis, **grid) for axis, grid in panels]
  capacities: ?capacities
  max_capacity_fraction: ?theory_fractions[-1]
  kappa: ?kappa
  snr: ?snr

plot:
  title: The algorithms against a typical interpolator
  subtitle: >-
    ?rf"$d = {d}$; where not varied, $\alpha = {alpha:g}$, $\kappa = {kappa:g}$ and snr {snr:g};
    mean and standard error of {{trials}} data sets"

tolerance:
  amount: ?SAMPLING_TOLERANCE
  rows: estimator != 'lp'
  columns: overlap|se
  ignored: not_interpolated

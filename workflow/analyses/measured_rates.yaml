# The error against n at d = n^beta, and its slope against the exponents of Donhauser et al.
# Parameters: the section `measured_rates` of config.yaml.
__variables__:
  sizes: ?[dict(n=n, d=round(n**beta)) for beta in betas for n in ns]

caption: Error against n at d = n^beta, and its slope against the exponents of Figures 1 and 2.
hooks: interpolab.analyses.hooks.measured_rates

sweep: ?[size for size in sizes if size["n"] * size["d"] <= max_simulated_entries]
metrics: [risk, estimation_error]
variants:
  - estimators: [min_norm]
    sweep:
      model: linear
      sigma: ?sigma
      p: ?p_values
  - estimators: [max_margin]
    sweep:
      model: signs
      noise: ?label_noise
      p: ?p_values
trials: ?trials
chunk: ?chunk

inputs:
  theory:
    predicted: true
    sweep: ?sizes

parameters:
  betas: ?betas
  sigma: ?sigma

plot:
  title: Where the asymptotic rates set in
  subtitle: ?rf"$\sigma = {sigma:g}$ or {100 * label_noise:g}% flipped; mean and standard error of {{trials}} runs"

# Whether the interior best p of Donhauser et al. persists under other spectra, true coefficients and feature tails.
# Parameters: the section `robustness` of config.yaml.
__variables__:
  # Each case has a panel, a label, and its difference from the paper's data.
  cases: >-
    ?[("spectrum", f"decay {decay:g}", dict(covariance="power_law", decay=decay)) for decay in decays]
    + [("sparsity", f"{sparsity}-sparse", dict(sparsity=sparsity)) for sparsity in sparsities]
    + [("truth", f"truth decay {decay:g}", dict(truth_decay=decay)) for decay in truth_decays]
    + [("tails", "Rademacher", dict(features="rademacher"))]
    + [("tails", f"Student t, {df:g} degrees", dict(features="student_t", freedom=df)) for df in freedoms]

caption: The risk against p under other spectra, truths and tails, with the prediction drawn over it.
hooks: interpolab.analyses.hooks.robustness

data:
  model: linear
  n: ?n
  d: ?d
  sigma: ?sigma
sweep:
  p: ?p_values
variants:
  ?for panel, label, changes in cases:
    - data: ?changes
      estimators:
        - method: min_norm
          label: ?label
trials: ?trials
chunk: ?chunk

inputs:
  theory: {predicted: true}

parameters:
  panels:
    ?for panel, label, changes in cases:
      ?label: ?panel

plot:
  title: Where the best $p$ is interior
  subtitle: >-
    ?rf"$n = {n}$, $d = {d}$, $\sigma = {sigma:g}$; marks are means of {{trials}} runs,
    lines the prediction for Gaussian features, and rings the best simulated $p$"

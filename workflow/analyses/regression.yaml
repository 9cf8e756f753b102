# Figure 3a of Donhauser et al.: risk, bias and variance of min-lp-norm regression against p.
# Parameters: the section `regression` of config.yaml. `as_published` adds the intercept that the paper's text omits.
__variables__:
  version: ?"as published, with a free intercept" if as_published else "as written, with no intercept"
  is_paper: ?(n, d, sparsity, sigma, p_values) == (100, 5000, 1, 1, make_p_grid(100))

caption: '?f"Figure 3a of Donhauser et al. {version}: risk, bias and variance against p."'
paper_settings: ?is_paper
hooks: interpolab.analyses.hooks.bias_variance

data:
  model: linear
  n: ?n
  d: ?d
  sparsity: ?sparsity
estimators:
  - method: min_norm
    fit_intercept: ?as_published
    least_squares: false
sweep:
  sigma: ?[0.0, sigma]
  p: ?p_values
metrics: [risk, signal, off_signal]
trials: ?trials
chunk: ?chunk
stream: regression

parameters:
  as_published: ?as_published

plot:
  title: ?rf"Min-$\ell_p$-norm regression {version}"
  subtitle: >-
    ?rf"$n = {n}$, $d = {d}$, {sparsity}-sparse, $\sigma = {sigma:g}$; mean and standard error of {{trials}} runs"
  x: p
  metrics: [risk]
  ?if is_paper and as_published:
    reference: regression

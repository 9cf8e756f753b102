# Two analyses of Chen & El Alaoui that share their trials. `abundance` is their Figure 1: a typical interpolator
# against the linear program (LP), gradient descent and Bayes. `rate_function` plots their rate functions.
# Parameters: the section `abundance` of config.yaml.
__variables__:
  all_alphas: ?sorted({*alphas, rate_alpha})

paper_settings: >-
  ?(d, kappa, snr) == (3000, 0, 1) and dict(gd) == dict(loss="sum", start="zero", step=1.5, max_steps=500, tolerance=1e-8)

data:
  d: ?d
  snr: ?snr
estimators:
  - method: lp
    kappa: ?kappa
  - method: gd
    kappa: ?kappa
    ?for key, value in gd:
      ?key: ?value
sweep:
  model: [gmm, logistic]
  alpha: ?all_alphas
metrics: [estimation_error, overlap, norm, margin]
trials: ?trials
chunk: ?chunk
stream: abundance

inputs:
  theory:
    solve: overlaps
    sweep:
      model: [gmm, logistic]
      alpha: ?all_alphas
      kappa: ?kappa
      snr: ?snr
  ?if name == "rate_function":
    rates:
      solve: rates
      sweep:
        model: [gmm, logistic]
        alpha: ?rate_alpha
        kappa: ?kappa
        snr: ?snr
        measure: [uniform, posterior]

?if name == "abundance":
  caption: Figure 1 of Chen & El Alaoui, with the Bayes estimator at unit norm added as the like-for-like bound.
  hooks: interpolab.analyses.hooks.abundance
  parameters:
    alphas: ?alphas
  plot:
    title: How good is a typical interpolator?
    subtitle: ?rf"$d = {d}$, $\kappa = {kappa:g}$, snr {snr:g}; mean and standard deviation of {{trials}} trials"
  tolerance:
    amount: ?DESCENT_TOLERANCE
    rows: estimator == 'gd'
    columns: error|band
?else:
  caption: The rate functions of Chen & El Alaoui, with the overlaps of the LP and of gradient descent marked.
  hooks: interpolab.analyses.hooks.rate_function
  parameters:
    alpha: ?rate_alpha
    d: ?d
  plot:
    title: How rare are good interpolators?
    subtitle: >-
      ?rf"$\alpha = {rate_alpha:g}$, $\kappa = {kappa:g}$, snr {snr:g};
      beside each mark, the predicted fraction of interpolators as good at $d = {d}$"
  tolerance:
    amount: ?DESCENT_TOLERANCE
    rows: curve == 'gd'
    columns: x|rate

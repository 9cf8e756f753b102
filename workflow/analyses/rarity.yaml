# Both papers at once: the predicted fraction of interpolators that do as well as the max-lp-margin classifier.
# Parameters: the section `rarity` of config.yaml.
caption: The predicted fraction of interpolators that do as well as the max-lp-margin classifier.
hooks: interpolab.analyses.hooks.rarity

data:
  d: ?d
  snr: ?snr
metrics: [overlap]
variants:
  - estimators: [max_margin]
    sweep:
      ?for model in alphas:
        - model: ?model
          alpha: ?alphas[model]
          p: ?p_values
  # The claims compare with interpolators sampled on the same data, because pairing removes most of the variance.
  - estimators: [typical]
    sweep:
      ?for model in alphas:
        - model: ?model
          alpha: ?sorted({alphas[model][0], alphas[model][-1]})
trials: ?trials
chunk: ?chunk

inputs:
  ?for table, equations in [("theory", "overlaps"), ("rates", "rates")]:
    ?table:
      solve: ?equations
      sweep:
        ?for model in alphas:
          - model: ?model
            alpha: ?alphas[model]
            kappa: 0
            snr: ?snr
            ?if equations == "rates":
              measure: uniform

plot:
  title: How rare is the max-margin classifier?
  subtitle: ?rf"$d = {d}$, snr {snr:g}, $\kappa = 0$, signal $e_1$; mean of {{trials}} trials"

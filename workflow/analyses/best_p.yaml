# The predicted best p over n, d and noise, with simulated spot checks.
# Parameters: the section `best_p` of config.yaml.
caption: The predicted best p over n, d and noise, with simulated spot checks.
hooks: interpolab.analyses.hooks.best_p

sweep:
  ?for n, ratio in spot_checks:
    - n: ?n
      d: ?round(n * ratio)
metrics: [risk, estimation_error]
variants:
  - estimators: [min_norm]
    sweep:
      model: linear
      sigma: ?sigmas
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
    sweep:
      ?for n in ns:
        - n: ?n
          d: ?[round(n * ratio) for ratio in ratios]

parameters:
  ratios: ?ratios

plot:
  title: The best $p$
  subtitle: Predicted over a grid of $p$; in brackets, the best $p$ in {trials} simulated runs

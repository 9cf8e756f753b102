# Finite-size predictions of risk, bias, variance and 0-1 error, over simulations.
# Parameters: the section `predicted_risk` of config.yaml.
caption: Finite-size predictions of risk, bias, variance and 0-1 error, over simulations.
hooks: interpolab.analyses.hooks.predicted_risk

sweep:
  ?for n, d in sizes:
    - n: ?n
      d: ?d
      p: ?p_values
metrics: [risk, estimation_error]
variants:
  - &regression
    estimators: [min_norm]
    sweep:
      model: linear
      sigma: ?sigma
    metrics: [risk, signal, off_signal]
  - &classification
    estimators: [max_margin]
    sweep:
      model: signs
      noise: ?label_noise
trials: ?trials
chunk: ?chunk

inputs:
  theory:
    predicted: true
    sweep:
      ?for n, d in sizes:
        - n: ?n
          d: ?d
          p: ?sorted({*p_values, *make_p_grid(51)})
    variants:
      - {<<: *regression, metrics: [risk, estimation_error]}
      - *classification

plot:
  title: Predicted and simulated error
  subtitle: ?rf"$\sigma = {sigma:g}$ or {100 * label_noise:g}% flipped; mean and standard error of {{trials}} runs"

# Figure 3b of Donhauser et al.: the error of max-lp-margin classification against p, under label noise.
# Parameters: the section `classification` of config.yaml.
__variables__:
  is_paper: ?(n, d, sparsity, noise_model, noise, p_values) == (100, 5000, 1, "flips", [0, 0.1, 0.2], make_p_grid(20))

caption: "Figure 3b of Donhauser et al.: 0-1 error against p under label noise."
paper_settings: ?is_paper

data:
  model: signs
  noise_model: ?noise_model
  n: ?n
  d: ?d
  sparsity: ?sparsity
estimators: [max_margin]
sweep:
  noise: ?noise
  p: ?p_values
metrics: [error, estimation_error]
trials: ?trials
chunk: ?chunk

summary: {error: mean, run_std: sd, se: se}

plot:
  title: Max-$\ell_p$-margin classification
  subtitle: >-
    ?f"$n = {n}$, $d = {d}$, {sparsity}-sparse; mean of {{trials}} runs, and the standard deviation of single runs"
  x: p
  colour: noise
  metrics: [error]
  band: sd
  percent: true
  xlabel: $p$, of the $\ell_p$ norm
  names: {error: test error}
  labels:
    noise: ?format_noise_labels(noise_model, noise)
  ?if is_paper:
    reference: classification

claims:
  ?for level in noise:
    - ?if level:
        name: ?f"best p is interior at noise {level:g}"
        best_is_interior: p
      ?else:
        name: best p is 1 without noise
        best_is_first: p
      metric: error
      where:
        noise: ?level
      ?if (p_values[0], p_values[-1]) != (1, 2):
        skip: p_values must run from 1 to 2

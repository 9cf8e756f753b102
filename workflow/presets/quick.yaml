# Every analysis at toy sizes, for smoke tests and for the target `check`. Its curves are not the papers'.
preset: quick
extensions: true
regression: {n: 30, d: 400, p_values: 9, trials: 8}
classification: {n: 30, d: 400, p_values: 9, trials: 8}
dataset_defaults: {p_values: 5, trials: 6}
replay: {points: 3}
cntk:
  n: 60
  as_published: {max_depth: 8, test_size: 400}
  as_written: {max_depth: 8, test_size: 400}
  trials: 6
  threads: 1
abundance: {d: 200, alphas: [0.1, 0.5, 1], trials: 6}
sampled_interpolators: {d: 60, alphas: [0.25, 0.5], histogram_dimensions: [20, 60], trials: 6}
predicted_risk: {sizes: [[30, 400]], p_values: [1, 1.2, 1.5, 2], trials: 8}
best_p:
  ns: [30, 300]
  ratios: [10, 100]
  sigmas: [1]
  label_noise: [0.1]
  p_values: [1, 1.1, 1.2, 1.5, 2]
  spot_checks: [[30, 10]]
  trials: 8
measured_rates:
  betas: [2]
  p_values: [1.1, 1.4]
  ns: [18, 32, 1000, 1000000]
  max_simulated_entries: 100000
  trials: 6
  chunk: 6
rarity: {d: 60, alphas: {gmm: [0.25, 1], logistic: [0.25, 0.75]}, p_values: [1, 2], trials: 6}
measured_tails:
  dimensions: [20, 40]
  overlaps: {gmm: {uniform: [0.4, 0.6], posterior: [0.5]}, logistic: {uniform: [0.4], posterior: [0.4]}}
  trials: 6
  chunk: 6
closing_gap: {d: 40, capacity_shares: [0.1, 0.5], snrs: [1, 4], kappas: [0, 0.25], trials: 6}
regularised: {cases: [[2, 1.2]], ns: [15, 30, 1000], max_simulated_entries: 100000, penalties: [0.1, 1], trials: 6}
robustness:
  n: 20
  d: 100
  p_values: [1, 1.3, 2]
  decays: [0, 1]
  sparsities: [5]
  truth_decays: [1]
  freedoms: [3]
  trials: 6
kernel_bias: {data: {n: 40, test_size: 100}, sweep: {depth: [2, 4, 8]}, trials: 6}
real_tables: {only: [colon, leukemia, lung_small], p_values: [1, 1.3, 2], trials: 6}

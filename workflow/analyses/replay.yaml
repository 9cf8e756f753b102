# Figure 3 of Donhauser et al. on the authors' own draws, where it must agree with theirs point for point.
# Parameters: the section `replay` of config.yaml. `leukemia_file` locates Leukemia, or is None if `datasets` lacks it.
__definitions__:
  - |
    def select_p_values(published_count):
        indices = np.linspace(0, published_count - 1, min(points or published_count, published_count))
        return [make_p_grid(published_count)[round(index)] for index in indices]

caption: Figure 3 of Donhauser et al. by our solvers on the authors' own draws, over their published curves.
paper_settings: ?seed == 12345 and points is None
hooks: interpolab.analyses.hooks.replay

variants:
  - data: {model: "interpolab.experiments.generators.reference_draws:ReferenceLinearGenerator", n: 100, d: 5000}
    estimators: [{method: min_norm, fit_intercept: true}]
    sweep:
      sigma: [0, 1]
      p: ?select_p_values(100)
    metrics: [risk, signal, off_signal]
  - data: {model: "interpolab.experiments.generators.reference_draws:ReferenceSignsGenerator", n: 100, d: 5000}
    estimators: [max_margin]
    sweep:
      noise: [0, 0.1, 0.2]
      p: ?select_p_values(20)
    metrics: [error]
trials: 50
seed: ?seed
dedicated_solver: true

?if leukemia_file:
  inputs:
    leukemia:
      variants: []
      data:
        model: interpolab.experiments.generators.reference_draws:ReferenceTableGenerator
        <: ?leukemia_file
        test_size: 8
      estimators: [{method: max_margin, fit_intercept: false}]
      sweep:
        noise: [0, 0.05, 0.1]
        p: ?select_p_values(20)
      metrics: [error]
      trials: 100
      stream: replay_leukemia
      optional: true

plot:
  title: Figure 3 of Donhauser et al., replayed
  subtitle: '?f"Lines: as published. Marks: our solvers on their draws, from seed {seed}"'

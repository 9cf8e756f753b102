# Figure 3c of Donhauser et al., for Leukemia or any table: test error against p over random splits.
# Parameters: one entry of `datasets` in config.yaml, with `dataset_defaults` filled in.
# `is_leukemia` is true if its file has the checksum of the paper's dataset.
__variables__:
  is_classification: ?task == "classification"
  noise: ?label_noise if is_classification else target_noise
  interpolator: ?"max_margin" if is_classification else "min_norm"
  references: ?list(dict.fromkeys(references))
  is_paper: >-
    ?is_leukemia and is_classification and not (id_columns or label_file or categorical or test_path or split_column)
    and (test_size, scaling, scale_on, fit_intercept) == (8, "unit_norm", "all", False)
    and (noise, p_values) == ([0, 0.05, 0.1], make_p_grid(20))

?if is_leukemia:
  caption: "Figure 3c of Donhauser et al., on the data of Golub et al. (1999): test error against p over random splits."
?else:
  caption: "Your table: test error against p over random splits."
paper_settings: ?is_paper

data:
  model: table
  <: ?section.data_parameters
estimators:
  - method: ?interpolator
    ?if not is_classification:
      least_squares: false
  - <: ?references
sweep:
  noise: ?noise
  p: ?p_values
metrics: [error]
# 1,000 splits make our standard error small beside that of the published curves.
trials: ?trials or (1000 if sha256 == LEUKEMIA_SHA256 else 100)
chunk: ?chunk
must_interpolate: true

summary:
  error: mean
  band:
    statistic: se
    dataset_error: ?not is_leukemia  # The paper's band is the standard error over splits alone.
  ?for reference in references:
    ?reference:
      statistic: mean
      estimator: ?reference
  ?for reference_name in references:
    ?f"{reference_name}_se":
      statistic: se
      dataset_error: ?not is_leukemia
      estimator: ?reference_name

plot:
  ?if is_classification:
    title: '?rf"Max-$\ell_p$-margin classification: {escape_mathtext(name)}"'
    percent: true
  ?else:
    title: '?rf"Min-$\ell_p$-norm regression: {escape_mathtext(name)}"'
  subtitle: "{train_rows} training and {test_rows} test rows; mean and standard error of {trials} splits"
  x: p
  colour: noise
  band: se
  xlabel: $p$, of the $\ell_p$ norm
  names:
    error: ?"test error" if is_classification else "test MSE / variance of the target"
    ?for reference in references:
      ?reference: ?f"cross-validated {reference}"
  labels:
    noise: ?format_noise_labels("flips" if is_classification else "target", noise)
  ?if is_paper:
    reference: leukemia

claims:
  ?for level in noise:
    - ?if level:
        name: ?f"best p is interior at noise {level:g}"
        best_is_interior: p
      ?else:
        name: best p is 1 without noise
        best_is_first: p
      estimator: ?interpolator
      metric: error
      where:
        noise: ?level
      ?if (p_values[0], p_values[-1]) != (1, 2):
        skip: p_values must run from 1 to 2

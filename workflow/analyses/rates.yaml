# Figures 1, 2 and 5 of Donhauser et al.: the exponents of their theorems. `measured_rates` tests them.
# Parameters: the section `rates` of config.yaml. `task` is regression, classification or comparison.
hooks: interpolab.analyses.hooks.rate_exponents
paper_settings: ?p_values == [1.01, 1.1, 1.2, 1.4]

?if task == "regression":
  caption: "Figure 1 of Donhauser et al.: the exponent of the error rate against beta."
?elif task == "classification":
  caption: "Figure 2 of Donhauser et al.: the exponent of the error rate against beta."
?else:
  caption: "Figure 5 of Donhauser et al.: the exponent of the error rate against beta."

parameters:
  p_values: ?p_values
  bounds: ?["regression", "uniform_convergence"] if task == "comparison" else [task]
  beta_max: ?comparison_beta_max if task == "comparison" else beta_max

plot:
  ?if task == "regression":
    title: 'Min-$\ell_p$-norm regression: Theorem 2.1'
  ?elif task == "classification":
    title: 'Max-$\ell_p$-margin classification: Theorem 3.1'
  ?else:
    title: "Regression: Theorem 2.1 against the earlier upper bound"
  subtitle: The error is at most about $n^\alpha$, up to logarithms

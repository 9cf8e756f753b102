# Section 7.2 of Donhauser et al. explains Figure 4 as a trade-off between bias and variance. This measures both.
# The section `kernel_bias` of config.yaml is itself a block, and is merged over this one.
caption: The bias and variance of the CNTK of Figure 4 against its depth.

plot:
  title: Does depth trade variance for bias?
  subtitle: Mean and standard error of {trials} draws

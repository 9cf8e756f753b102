# The built-in analysis `classification` with a power-law covariance, on the same random draws.
# The figure also shows the original for reference.
#   interpolab run decayed --configfile examples/decayed.yaml
experiments:
  - name: decayed
    extends: classification
    data: {covariance: power_law}

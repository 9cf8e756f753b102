"""The hooks of the built-in analyses: the aggregation, plots and claims that their YAML blocks cannot express."""

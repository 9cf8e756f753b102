"""Experiments: a data model, estimators, swept axes and metrics in, one tidy table out."""

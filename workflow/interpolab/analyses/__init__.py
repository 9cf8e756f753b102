"""Analyses: the schema of their blocks, the catalog of built-in ones, and their summaries, plots and claims."""

"""Readers that turn tables and image sets into a `Dataset`, and its splits, scaling and label noise."""

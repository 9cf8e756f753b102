"""Summaries of trials and hypothesis tests of claims. This package works on data frames and arrays only."""

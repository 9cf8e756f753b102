"""The `interpolab` command. No other package imports Snakemake."""

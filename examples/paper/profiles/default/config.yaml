# Snakemake applies this profile automatically. Without it, reinstalling interpolab would refit everything.
rerun-triggers: [mtime, params]

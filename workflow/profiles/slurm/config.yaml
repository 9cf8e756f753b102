# Add your site's account and partition on the command line:
#   --default-resources slurm_account=NAME slurm_partition=NAME
executor: slurm
jobs: 200
cores: 1024  # Otherwise threads are capped at the cores of the submitting host.
local-cores: 1
retries: 2  # Memory and time limits grow with each attempt.
latency-wait: 60
scheduler: greedy

# The cache key in a path covers code and software. Outputs are written atomically, and interpolab has its own lock.
rerun-triggers: [mtime, params]
rerun-incomplete: true
nolock: true
max-checksum-file-size: 500MB  # A stored dataset with a new modification time then refits nothing.

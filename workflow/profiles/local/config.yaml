# The profile of `interpolab run` on one machine.
scheduler: greedy  # The default scheduler starts an integer program solver for every decision.

# The cache key in a path covers code and software. Outputs are written atomically, and interpolab has its own lock.
rerun-triggers: [mtime, params]
rerun-incomplete: true
nolock: true
max-checksum-file-size: 500MB  # A stored dataset with a new modification time then refits nothing.

rule compute_kernel:
    """Compute one block of a kernel matrix, which serves every trial and experiment on its dataset."""
    input:
        dataset=get_block_dataset_file,
    output:
        block=update(RESULTS / "data" / "{source}" / "{dataset}" / "kernels" / "{key}" / "{row}-{column}.npy"),
    log:
        LOGS / "kernels" / "{source}" / "{dataset}" / "{key}" / "{row}-{column}.log",
    benchmark:
        RESULTS / "benchmarks" / "kernels" / "{source}-{dataset}-{key}-{row}-{column}.tsv"
    wildcard_constraints:
        source="tables|tfds",
        dataset="[0-9a-f]{12}",
        row=r"\d+",
        column=r"\d+",
    priority: lambda wildcards: 2 * 10**6 + round(get_kernel_block(wildcards).seconds)  # Fit jobs wait for these.
    conda:
        lambda wildcards: (
            EXTRAS_ENVIRONMENT if get_kernel_block(wildcards).task.needs_neural_tangents else CORE_ENVIRONMENT
        )
    threads: lambda wildcards: get_kernel_block(wildcards).task.threads
    resources:
        mem_mb=scale_by_attempt(lambda wildcards: MEMORY_MARGIN * get_kernel_block(wildcards).megabytes),
        mem_mb_per_cpu=0,  # SLURM's executor would prefer a site's default for this to `mem_mb`.
        runtime=scale_by_attempt(lambda wildcards: get_kernel_block(wildcards).minutes),
        gpu=lambda wildcards: int(get_kernel_block(wildcards).uses_gpu),
    params:
        run=RUN_INFO,
        arguments=exclude_from_rerun_triggers(lambda wildcards: get_kernel_block(wildcards).arguments),
    script:
        "../scripts/compute_kernel.py"

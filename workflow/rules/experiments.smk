rule fit_interpolators:
    """Draw, fit and score one chunk of an experiment's trials."""
    input:
        datasets=get_dataset_files,
        kernel_blocks=get_kernel_block_files,
    output:
        # Without `update`, a job left in the queue by a killed run would delete a finished chunk when it starts.
        chunk=update(RESULTS / "trials" / "{experiment}" / "{key}" / "{first}-{last}.csv"),
    log:
        LOGS / "trials" / "{experiment}" / "{key}" / "{first}-{last}.log",
    benchmark:
        RESULTS / "benchmarks" / "{experiment}" / "{key}" / "{first}-{last}.tsv"
    wildcard_constraints:
        experiment=join_regex(PLAN.list_experiment_names("fit_interpolators")),
    priority: get_chunk_priority
    conda:
        lambda wildcards: (
            EXTRAS_ENVIRONMENT if get_experiment_task(wildcards).needs_neural_tangents else CORE_ENVIRONMENT
        )
    threads: lambda wildcards: get_experiment_task(wildcards).threads
    resources:
        mem_mb=scale_by_attempt(get_chunk_megabytes),
        mem_mb_per_cpu=0,  # SLURM's executor would prefer a site's default for this to `mem_mb`.
        runtime=scale_by_attempt(get_chunk_minutes),
        gpu=lambda wildcards: int(get_experiment_task(wildcards).kernel_plan.uses_gpu),
    params:
        run=RUN_INFO,
        arguments=exclude_from_rerun_triggers(
            lambda wildcards: get_experiment_task(wildcards).get_job_arguments(get_trials(wildcards))
        ),
    script:
        "../scripts/fit_interpolators.py"


# The same job under other names, so that `--set-resources` can tell them apart.
use rule fit_interpolators as fit_cntk with:
    wildcard_constraints:
        experiment=join_regex(PLAN.list_experiment_names("fit_cntk")),


use rule fit_interpolators as sample_interpolators with:
    wildcard_constraints:
        experiment=join_regex(PLAN.list_experiment_names("sample_interpolators")),


use rule fit_interpolators as measure_tails with:
    wildcard_constraints:
        experiment=join_regex(PLAN.list_experiment_names("measure_tails")),


use rule fit_interpolators as solve_theory with:
    wildcard_constraints:
        experiment=join_regex(PLAN.list_experiment_names("solve_theory")),

# `interpolab run` downloads and stores datasets before the first job, by the functions that these rules call, so that
# it can reject an invalid one early. It leaves only the datasets of tensorflow-datasets to these rules.


rule retrieve_table:
    """Find or download a public dataset, and verify its checksum."""
    output:
        touch(RESULTS / "data" / "tables" / "{key}" / "retrieved"),
    log:
        LOGS / "retrieve" / "{key}.log",
    priority: 10**9
    localrule: True
    conda:
        CORE_ENVIRONMENT
    params:
        run=RUN_INFO,
        arguments=exclude_from_rerun_triggers(get_dataset_arguments),
    script:
        "../scripts/retrieve_table.py"


use rule retrieve_table as retrieve_mnist with:
    output:
        touch(RESULTS / "data" / "tfds" / "{key}" / "retrieved"),


rule prepare_table:
    """Validate a table or an image set in any format, and store it as arrays."""
    input:
        get_dataset_inputs,
    output:
        dataset=RESULTS / "data" / "tables" / "{key}" / "table.npz",
    log:
        LOGS / "prepare" / "{key}.log",
    priority: 10**9
    localrule: True
    conda:
        CORE_ENVIRONMENT
    resources:
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(15),
    params:
        run=RUN_INFO,
        arguments=exclude_from_rerun_triggers(get_dataset_arguments),
    script:
        "../scripts/prepare_table.py"


use rule prepare_table as prepare_mnist with:
    output:
        dataset=RESULTS / "data" / "tfds" / "{key}" / "table.npz",
    conda:
        EXTRAS_ENVIRONMENT


rule generate_data:
    """Write the samples of one trial to a file, on request. Fit jobs draw them from the seed instead."""
    input:
        get_dataset_files,
    output:
        samples=RESULTS / "samples" / "{experiment}" / "{trial}.npz",
    log:
        LOGS / "generate_data" / "{experiment}" / "{trial}.log",
    wildcard_constraints:
        experiment=join_regex(name for name, rule in PLAN.catalog.input_rules.items() if rule != "solve_theory"),
    conda:
        CORE_ENVIRONMENT
    resources:
        mem_mb=scale_by_attempt(
            lambda wildcards: MEMORY_MARGIN * get_experiment_task(wildcards).estimate_megabytes(range(1))
        ),
        mem_mb_per_cpu=0,
        runtime=scale_by_attempt(15),
    params:
        run=RUN_INFO,
        key=lambda wildcards: get_experiment_task(wildcards).cache_key,
        arguments=exclude_from_rerun_triggers(
            lambda wildcards: get_experiment_task(wildcards).get_job_arguments(range(1))
        ),
    script:
        "../scripts/generate_data.py"

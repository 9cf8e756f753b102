checkpoint judge:
    """Evaluate the claims of an analysis with `until_decided` at one stage, to decide whether it needs more trials."""
    input:
        get_summary_inputs,
    output:
        verdicts=RESULTS / "summaries" / "{analysis}" / "{key}" / "verdicts-{stage}.csv",
    log:
        LOGS / "judge" / "{analysis}" / "{key}" / "{stage}.log",
    conda:
        CORE_ENVIRONMENT
    resources:
        mem_mb=scale_by_attempt(get_analysis_megabytes),
        mem_mb_per_cpu=0,
        runtime=scale_by_attempt(10),
    params:
        run=RUN_INFO,
        arguments=exclude_from_rerun_triggers(get_analysis_arguments),
    script:
        "../scripts/judge.py"


rule summarise:
    """Aggregate an analysis's trials and evaluate its claims. Only the summary of the current key is kept."""
    input:
        get_summary_inputs,
    output:
        table=RESULTS / "summaries" / "{analysis}" / "{key}" / "table.csv",
        verdicts=RESULTS / "summaries" / "{analysis}" / "{key}" / "verdicts.csv",
        diagnostics=RESULTS / "summaries" / "{analysis}" / "{key}" / "probes.csv",
    log:
        LOGS / "summarise" / "{analysis}" / "{key}.log",
    conda:
        CORE_ENVIRONMENT
    resources:
        mem_mb=scale_by_attempt(get_analysis_megabytes),
        mem_mb_per_cpu=0,
        runtime=scale_by_attempt(10),
    params:
        run=RUN_INFO,
        arguments=exclude_from_rerun_triggers(get_analysis_arguments),
    script:
        "../scripts/summarise.py"


rule plot:
    """Draw an analysis's figure, and write it with its table and verdicts to the figures directory."""
    input:
        get_plot_inputs,
    output:
        # `update` keeps a file in place until the job has compared it with the manifest.
        figures=[
            add_figure_to_report(FIGURES / f"{{analysis}}.{suffix}", "Figures")
            for suffix in PLAN.settings.style.formats
        ],
        table=add_figure_to_report(FIGURES / "{analysis}.csv", "Tables"),
        verdicts=update(FIGURES / "{analysis}.verdicts.csv"),
        preview=RESULTS / "previews" / "{analysis}.png",
    log:
        LOGS / "plot" / "{analysis}.log",
    conda:
        CORE_ENVIRONMENT
    resources:
        mem_mb=scale_by_attempt(get_analysis_megabytes),
        mem_mb_per_cpu=0,
        runtime=scale_by_attempt(10),
    params:
        run=RUN_INFO,
        caption=exclude_from_rerun_triggers(lambda wildcards: get_analysis_task(wildcards).analysis.caption),
        arguments=exclude_from_rerun_triggers(get_analysis_arguments),
    script:
        "../scripts/plot.py"


rule gather_verdicts:
    """Concatenate the verdicts of the papers' analyses, or those of the extensions."""
    input:
        get_verdict_inputs,
    output:
        table=update(FIGURES / "{table}.csv"),
    log:
        LOGS / "gather_verdicts" / "{table}.log",
    wildcard_constraints:
        table=join_regex(VERDICT_TABLES),
    localrule: True
    conda:
        CORE_ENVIRONMENT
    params:
        run=RUN_INFO,
        key=lambda wildcards: PLAN.get_verdict_table_key(wildcards.table),
        arguments=exclude_from_rerun_triggers(get_verdict_arguments),
    script:
        "../scripts/gather_verdicts.py"

# The report's first page includes a file that only `interpolab run --report` requests.
if IS_COMMAND:

    report: "../report/workflow.rst"


rule accept:
    """Make the current figures, tables and verdicts the baselines."""
    input:
        lambda wildcards: get_target_files(PLAN.default_names),
    log:
        LOGS / "accept.log",
    localrule: True
    conda:
        CORE_ENVIRONMENT
    params:
        run=RUN_INFO,
        baselines=exclude_from_rerun_triggers(get_baseline_arguments),
    script:
        "../scripts/accept.py"


rule write_report_pages:
    """Write the report's first page, its table of verdicts, and its provenance pages."""
    input:
        lambda wildcards: get_target_files(PLAN.default_names),
    output:
        overview=RESULTS / "report" / "overview.html",
        verdicts=add_page_to_report("verdicts", "Verdicts"),
        run_times=add_page_to_report("run_times", "Provenance"),
        provenance=add_page_to_report("provenance", "Provenance"),
    log:
        LOGS / "write_report_pages.log",
    localrule: True
    conda:
        CORE_ENVIRONMENT
    params:
        run=RUN_INFO,
        content=get_report_content,
    script:
        "../scripts/write_report_pages.py"

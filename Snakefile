import sys

from snakemake.utils import min_version

min_version("9.27")
sys.path.insert(0, str(workflow.current_basedir.join("workflow")))


# The first rule is the default target, unless a Snakefile that uses this one as a module has its own.
rule all:
    """Build the papers' figures, the user's datasets and experiments, and the extensions if `extensions` is set."""
    input:
        lambda wildcards: get_target_files(PLAN.default_names, PLAN.default_verdict_tables),


# This rule precedes common.smk, which reads a module's `prefix` from the path of its log.
rule check:
    """Compare every analysis's numbers, verdicts and figure with its baseline."""
    input:
        lambda wildcards: get_target_files(PLAN.default_names),
    log:
        "results/.state/check.log",
    localrule: True
    conda:
        "envs/core.yaml"
    params:
        run=lambda wildcards, output: get_run_info(wildcards),
        baselines=lambda wildcards, output: get_baseline_arguments(wildcards),
    script:
        "workflow/scripts/check.py"


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/kernels.smk"
include: "workflow/rules/experiments.smk"
include: "workflow/rules/analyses.smk"
include: "workflow/rules/checks.smk"


rule figures:
    """Build the same as `all`, but never the extensions."""
    input:
        lambda wildcards: get_target_files(PLAN.list_group("verdicts"), ["verdicts"]),


rule extensions:
    """Build the analyses that go beyond the papers."""
    input:
        lambda wildcards: get_target_files(PLAN.list_group("extension_verdicts"), ["extension_verdicts"]),


# Each analysis is a target.
for target, name in PLAN.targets.items():

    rule:
        name:
            target
        input:
            lambda wildcards, name=name: get_target_files([name], is_required=True),


onstart:
    lock_output_directory()

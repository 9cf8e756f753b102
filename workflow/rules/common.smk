# The plan of the run, and the functions that look up the rules' inputs, params and resources in it.

import atexit
import json
from contextlib import ExitStack
from functools import cache, wraps
from os import getenv, getpid
from pathlib import Path

from interpolab.common.errors import InputError, InterpolabError
from interpolab.common.locations import PROJECT_ROOT, WORKING_DIRECTORY_VARIABLE
from interpolab.pipeline.kernel_plan import find_block
from interpolab.pipeline.lock import lock_directory
from interpolab.pipeline.manifest import VERDICT_TABLES
from interpolab.pipeline.overrides import COMMAND_LINE_KEY, load_workflow_plan


def exit_on_error(function):
    """Make an expected error in `function` end the run with one line, where Snakemake would show a traceback."""

    @wraps(function)
    def call_function(*arguments, **keywords):
        try:
            return function(*arguments, **keywords)
        except (InterpolabError, OSError) as error:
            sys.exit(f"interpolab: {error}")

    return call_function


IS_COMMAND = COMMAND_LINE_KEY in config  # `interpolab run` has locked the directory and validated the plan.
OUTPUT_DIRECTORY = Path(rules.check.log[0]).parents[2].absolute()  # This includes a module's prefix.
WORKING_DIRECTORY = Path(getenv(WORKING_DIRECTORY_VARIABLE, ".")).absolute()
PLAN = exit_on_error(load_workflow_plan)(config, workflow.configfiles, WORKING_DIRECTORY, OUTPUT_DIRECTORY)
RESULTS = PLAN.paths.results_directory.relative_to(OUTPUT_DIRECTORY)
FIGURES = PLAN.paths.figures_directory.relative_to(OUTPUT_DIRECTORY)
LOGS = RESULTS / "logs"
MEMORY_MARGIN = 1.5  # A job requests this multiple of its estimated memory.
CORE_ENVIRONMENT = str(PROJECT_ROOT / "envs" / "core.yaml")
EXTRAS_ENVIRONMENT = str(PROJECT_ROOT / "envs" / "extras.yaml")


def join_regex(names):
    """Return a regular expression that matches any of `names`, and nothing if there are none."""
    return "|".join(names) or "(?!)"


wildcard_constraints:
    analysis=join_regex(PLAN.analysis_names),
    key="[0-9a-f]{12}",
    first=r"\d+",
    last=r"\d+",
    stage=r"\d+",
    trial=r"\d+",


def relativize(paths):
    """Return `paths` relative to the output directory. Snakemake adds a module's prefix again."""
    return [str(path.relative_to(OUTPUT_DIRECTORY)) for path in paths]


def check_cache_key(wildcards, cache_key):
    """Raise InputError if `wildcards` has a key other than `cache_key`, since no job could make that file."""
    if wildcards.get("key", cache_key) != cache_key:
        raise InputError(f"the current settings, data and code do not have the cache key {wildcards.key}")


def exclude_from_rerun_triggers(function):
    """Wrap the param `function`, so that a change of its value reruns no job: the cache key decides that.

    Snakemake does not track a param whose function takes `output`.
    """
    return lambda wildcards, output: exit_on_error(function)(wildcards)


def scale_by_attempt(amount):
    """Return a resource function that multiplies `amount`, a number or a function, by the attempt number."""
    return lambda wildcards, attempt: attempt * round(amount(wildcards) if callable(amount) else amount)


def to_json(value):
    """Return `value` as JSON without a `<`, because Snakemake's report embeds params in HTML unescaped."""
    return json.dumps(value, default=str).replace("<", "\\u003c")


def get_run_info(wildcards):
    return {"pid": getpid(), "output_directory": str(OUTPUT_DIRECTORY)}


RUN_INFO = exclude_from_rerun_triggers(get_run_info)


@exit_on_error
def lock_output_directory():
    if not IS_COMMAND:
        lock = ExitStack()
        lock.enter_context(lock_directory(OUTPUT_DIRECTORY))
        atexit.register(lock.close)


# Datasets


@exit_on_error
def get_dataset_inputs(wildcards):
    """Return the download that a dataset needs. A user's files are no inputs: the cache key has their content."""
    dataset = PLAN.find_dataset(wildcards.key)
    return relativize([dataset.prepared_path.with_name("retrieved")] if dataset.public_files else [])


def get_dataset_arguments(wildcards):
    dataset = PLAN.find_dataset(wildcards.key)
    return {"dataset": dataset.job_arguments, "overrides": PLAN.overrides, "working_directory": WORKING_DIRECTORY}


# Experiments


@exit_on_error
def get_experiment_task(wildcards):
    task = PLAN.get_experiment_task(wildcards.experiment)
    check_cache_key(wildcards, task.cache_key)
    return task


def get_trials(wildcards):
    return range(int(wildcards.first), int(wildcards.last) + 1)


def get_dataset_files(wildcards):
    return relativize(dataset.prepared_path for dataset in get_experiment_task(wildcards).datasets)


def get_chunk_megabytes(wildcards):
    return MEMORY_MARGIN * get_experiment_task(wildcards).estimate_megabytes(get_trials(wildcards))


def get_chunk_minutes(wildcards):
    return get_experiment_task(wildcards).estimate_time_limit_minutes(get_trials(wildcards))


def get_chunk_priority(wildcards):
    """Start multithreaded jobs first, while several cores are free, and then the longest, so that all end together."""
    task = get_experiment_task(wildcards)
    return round(task.estimate_seconds(get_trials(wildcards))) + (10**6 if task.threads > 1 else 0)


# Kernel blocks


@exit_on_error
def get_kernel_block(wildcards):
    return find_block(PLAN.iterate_experiment_tasks(), wildcards.key, (int(wildcards.row), int(wildcards.column)))


def get_block_dataset_file(wildcards):
    return ancient(relativize([get_kernel_block(wildcards).dataset.prepared_path]))


@exit_on_error
def get_kernel_block_files(wildcards):
    """Return the blocks that a chunk reads.

    The command omits them for a finished chunk, so that rebuilding a block refits nothing. Plain Snakemake would rerun
    a job whose list of inputs has changed.
    """
    task, trials = get_experiment_task(wildcards), get_trials(wildcards)
    chunks = [] if IS_COMMAND and trials not in task.missing_chunks else [trials]
    return ancient(relativize(block.path for block in task.kernel_plan.list_blocks(chunks)))


# Analyses


@exit_on_error
def get_analysis_task(wildcards):
    task = PLAN.get_task(wildcards.analysis)
    check_cache_key(wildcards, task.cache_key)
    return task


@cache
def validate_analysis(name):
    if not IS_COMMAND:
        PLAN.validate_without_repair(name)


def get_final_stage(task):
    """Return the index of the first stage of `task` that decides every claim, or of its last stage."""
    last_index = len(task.stages) - 1
    for index in range(last_index):
        checkpoints.judge.get(analysis=task.name, key=task.cache_key, stage=index)
        if not task.needs_more_trials(index):
            return index
    return last_index


def get_stage(wildcards):
    return int(wildcards.stage) if "stage" in wildcards.keys() else get_final_stage(get_analysis_task(wildcards))


def get_chunk_files(task, stage_index):
    return relativize(path for paths in task.get_chunk_paths(stage_index).values() for path in paths)


@exit_on_error
def get_summary_inputs(wildcards):
    return get_chunk_files(get_analysis_task(wildcards), get_stage(wildcards))


@exit_on_error
def get_plot_inputs(wildcards):
    (task,) = PLAN.list_available_tasks([wildcards.analysis], is_required=True)
    validate_analysis(task.name)
    return get_summary_inputs(wildcards) + relativize(task.summary_paths)


def get_analysis_arguments(wildcards):
    return to_json(get_analysis_task(wildcards).get_job_arguments(get_stage(wildcards)))


def get_analysis_megabytes(wildcards):
    """Return the memory for all trials of an analysis, at 1 kB a row."""
    tasks = get_analysis_task(wildcards).stages[int(wildcards.get("stage", -1))].values()
    return 1000 + sum(1e-3 * task.trial_count * len(task.grid_points) for task in tasks)


@exit_on_error
def get_verdict_inputs(wildcards):
    if not IS_COMMAND:
        PLAN.validate_verdict_table(wildcards.table)
        PLAN.check_verdict_table_unchanged(wildcards.table)
    return relativize(filter(None, PLAN.get_verdict_files(wildcards.table).values()))


def get_verdict_arguments(wildcards):
    return {"files": PLAN.get_verdict_files(wildcards.table), "backup_directory": PLAN.paths.backup_directory}


@exit_on_error
def get_target_files(names, verdict_tables=(), is_required=False):
    """Return the files of the analyses `names` and of `verdict_tables`.

    The chunks and summaries are included because Snakemake rebuilds a missing input only for a rule without outputs.
    """
    tasks = PLAN.list_available_tasks(names, is_required)
    for task in tasks:  # Validate all of them before any waits for a checkpoint.
        validate_analysis(task.name)
    files = relativize(map(PLAN.get_verdict_table_path, verdict_tables))
    for task in tasks:
        files += get_chunk_files(task, get_final_stage(task))
        files += relativize([*task.summary_paths, task.preview_path, *task.output_paths])
    return files


# Baselines and the report


@exit_on_error
def get_baseline_arguments(wildcards):
    tasks = [task for task in PLAN.list_available_tasks(PLAN.default_names) if task.has_all_inputs]
    analyses = [task.get_job_arguments(get_final_stage(task)) for task in tasks]
    return {"directory": PLAN.paths.baselines_directory, "analyses": analyses}


def get_report_content(wildcards):
    tasks = PLAN.list_available_tasks(PLAN.default_names)
    experiments = [experiment for task in tasks for experiment in task.stages[0].values()]
    benchmarks = PLAN.paths.results_directory / "benchmarks"
    content = {
        "analyses": [
            dict(name=task.name, caption=task.analysis.caption, image=task.preview_path, verdicts=task.verdicts_path)
            for task in tasks
        ],
        "benchmarks": {task.name: benchmarks / task.name / task.cache_key for task in experiments},
        "datasets": {
            source.name: (source.checksum, source.prepared_path) for task in tasks for source in task.datasets
        },
        "cache_keys": {task.name: task.cache_key for task in experiments},
        "settings": PLAN.settings.model_dump(),
    }
    return to_json(content)


def add_figure_to_report(path, category):
    labels = {"name": "{analysis}", "file": path.suffix[1:]}
    return update(report(path, caption="../report/caption.rst", category=category, labels=labels))


def add_page_to_report(name, category):
    return report(RESULTS / "report" / f"{name}.html", category=category, labels={"name": name.replace("_", " ")})

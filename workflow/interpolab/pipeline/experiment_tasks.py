"""`ExperimentTask`: the cache key, chunks, resource estimates and pre-run checks of one table of trials."""

import sys
from dataclasses import asdict, replace
from functools import cached_property
from math import ceil
from pathlib import Path

from interpolab.analyses.inputs import ExperimentInput, TheoryInput
from interpolab.common.errors import InputError, prefix_errors
from interpolab.common.files import compute_hash
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost
from interpolab.experiments.engine import estimate_cost, run_trials
from interpolab.experiments.experiment_config import Parameters
from interpolab.experiments.generators.images import ImageGenerator
from interpolab.experiments.generators.table import TableGenerator
from interpolab.experiments.parameter_grid import GridPoint, expand_grid
from interpolab.experiments.samples import FitStatus
from interpolab.pipeline.checksums import has_valid_checksum
from interpolab.pipeline.chunks import get_chunk_path, list_chunks, list_valid_chunks, partition_trials
from interpolab.pipeline.dataset_sources import DatasetSource, DatasetSources
from interpolab.pipeline.dependency_files import list_key_chain
from interpolab.pipeline.kernel_plan import KernelPlan
from interpolab.pipeline.latest import find_directories_with_grid_points, write_latest_run
from interpolab.pipeline.source_hash import (
    NUMERICAL_LIBRARIES,
    SourceHash,
    get_library_versions,
    get_script_path,
    hash_plugin_file,
    hash_source,
)
from interpolab.pipeline.trial_keys import CacheKeyInputs

MAX_JOB_COUNT = 10_000  # Per task.
_TARGET_JOB_SECONDS = 20  # This applies where `chunk` is not set.
_MIN_SECONDS_TO_SPLIT = 4
_MIN_RATIO_TO_SETUP_TIME = 10  # A job takes at least this many times as long as the setup that every job repeats.
_TIME_LIMIT_FACTOR = 5  # A job's time limit allows for a machine that is this many times slower than estimated.
_PLUGIN_TIME_LIMIT_MINUTES = 120  # The time of a plug-in cannot be estimated.
_INTERPOLATION_PROBE_TRIALS = 10

_THEORY_SOURCES = ("common", "theory", "pipeline.chunk_runner", get_script_path("fit_interpolators"))
_EXPERIMENT_SOURCES = (
    *("common", "datasets", "solvers", "kernels", "theory", "estimators", "experiments"),
    *("pipeline.chunk_runner", "pipeline.trial_keys", get_script_path("fit_interpolators")),
    *("pipeline.kernel_runner", get_script_path("compute_kernel")),
)
_NEURAL_TANGENTS_LIBRARIES = ("neural-tangents", "jax", "jaxlib")
_SOLVER_DISTRIBUTIONS = {"HIGHS": "highspy", "GUROBI": "gurobipy"}  # Those that are not named after their solver.


class ExperimentTask:
    """The computation of `experiment_input` in one run. Its attributes are computed on first use and write nothing.

    A run that stores no results gives a `temp_directory` for its kernel blocks.
    """

    def __init__(
        self, experiment_input: ExperimentInput, dataset_sources: DatasetSources, temp_directory: Path | None = None
    ) -> None:
        self.input = experiment_input
        self.name = experiment_input.name
        self.trial_count = experiment_input.trials
        self.paths = dataset_sources.paths
        self.dataset_sources = dataset_sources
        self.kernel_plan = KernelPlan(self, temp_directory)

    # What it computes

    @cached_property
    def grid_points(self) -> list[GridPoint]:
        """The grid points of all of its experiments."""
        experiments = self.input.experiments
        return [point for experiment in experiments for point in expand_grid(experiment, self.paths.working_directory)]

    @cached_property
    def _dataset_generators(self) -> list[TableGenerator | ImageGenerator]:
        """One generator for each combination of dataset and split sizes."""
        generators = [
            point.generator
            for point in self.grid_points
            if isinstance(point.generator, TableGenerator | ImageGenerator)
        ]
        return list({(each.identity, each.test_size, each.n): each for each in generators}.values())

    @cached_property
    def datasets(self) -> list[DatasetSource]:
        """The datasets that it reads."""
        return list(dict.fromkeys(map(self.dataset_sources.get_source, self._dataset_generators)))

    @cached_property
    def plugins(self) -> list[str]:
        """The user code that its jobs run, as `FILE.py:name` or `module:name`. Loaders run before these jobs."""
        loaders = {dataset.loader for dataset in self.datasets}
        return sorted({name for point in self.grid_points for name in point.plugin_names} - loaders)

    @property
    def uses_threads(self) -> bool:
        """Whether one of its estimators runs on several threads."""
        return any(point.method.uses_threads for point in self.grid_points)

    @property
    def threads(self) -> int:
        """The number of threads that one of its jobs requests."""
        return dict(self.paths.settings)["cntk"].threads if self.uses_threads else 1

    @property
    def needs_neural_tangents(self) -> bool:
        """Whether one of its kernels has `backend: neural-tangents`."""
        return any(getattr(point.method, "backend", None) == "neural-tangents" for point in self.grid_points)

    @cached_property
    def run_settings(self) -> CacheKeyInputs:
        """Its seed, random stream and solver, without any hash."""
        settings = self.paths.settings
        if not self.input.stream:
            return CacheKeyInputs(seed=0, stream="", cvxpy_solver=None)
        seed = settings.seed if self.input.seed is None else self.input.seed
        cvxpy_solver = None if self.input.dedicated_solver else settings.chosen_cvxpy_solver
        return CacheKeyInputs(seed, self.input.stream, cvxpy_solver)

    # Cache key

    @cached_property
    def _source_hash(self) -> SourceHash:
        return hash_source(*(_THEORY_SOURCES if isinstance(self.input, TheoryInput) else _EXPERIMENT_SOURCES))

    @cached_property
    def _plugin_hashes(self) -> dict[str, SourceHash]:
        return {name: hash_plugin_file(name, self.paths.working_directory) for name in self.plugins}

    def _list_libraries(self) -> list[str]:
        libraries = [*NUMERICAL_LIBRARIES, *(_NEURAL_TANGENTS_LIBRARIES if self.needs_neural_tangents else ())]
        if solver := self.run_settings.cvxpy_solver:
            libraries += ["cvxpy", _SOLVER_DISTRIBUTIONS.get(solver, solver)]
        return libraries

    @cached_property
    def key_inputs(self) -> CacheKeyInputs:
        """`run_settings` with the hashes of the code, the plug-in files and the datasets."""
        code_hash = compute_hash(self._source_hash.digest, get_library_versions(*self._list_libraries()))
        input_hashes = {name: source.digest for name, source in self._plugin_hashes.items()}
        input_hashes |= {dataset.file.identity: dataset.cache_key for dataset in self.datasets}
        return replace(self.run_settings, code_hash=code_hash, input_hashes=input_hashes)

    @cached_property
    def _grid_point_keys(self) -> list[str]:
        return list(map(self.key_inputs.compute_key, self.grid_points))

    @property
    def experiment_directory(self) -> Path:
        """The directory that holds its trials under all cache keys."""
        return self.paths.results_directory / "trials" / self.name

    @cached_property
    def key_chain(self) -> list[str]:
        """The cache keys whose dependency files lead to `cache_key`, which is the last."""
        if isinstance(self.input, TheoryInput):
            return [compute_hash(self.input.table, self.input.points, self.key_inputs.code_hash)]
        columns = [(point.label, point.axes, point.derived, point.metric_names) for point in self.grid_points]
        base_key = compute_hash(self._grid_point_keys, columns)
        return list_key_chain(self.experiment_directory, base_key, self.paths.working_directory)

    @property
    def cache_key(self) -> str:
        """The hash of all that its rows depend on, except the number of trials."""
        return self.key_chain[-1]

    @property
    def directory(self) -> Path:
        """The directory of its chunks."""
        return self.experiment_directory / self.cache_key

    # Resources

    @cached_property
    def cost(self) -> Cost:
        """The estimated time per trial, and the setup time and memory per job."""
        if isinstance(self.input, TheoryInput):
            return self.input.cost
        use_cvxpy = self.run_settings.cvxpy_solver is not None
        get_source = self.dataset_sources.get_source
        stores = self.kernel_plan.describe_stores(range(1))
        return estimate_cost(self.grid_points, lambda file: get_source(file).shape, use_cvxpy, kernel_stores=stores)

    def estimate_seconds(self, trials: range) -> float:
        """Estimate the CPU time of the job that computes `trials`."""
        return self.cost.estimate_job_seconds(len(trials))

    def estimate_megabytes(self, trials: range) -> int:
        """Estimate the peak memory of the job that computes `trials`."""
        return self.cost.job_megabytes

    def estimate_time_limit_minutes(self, trials: range) -> int:
        """Return the time limit to request from a cluster for the job that computes `trials`."""
        return self.compute_time_limit_minutes(self.estimate_seconds(trials))

    def compute_time_limit_minutes(self, seconds: float) -> int:
        """Return the time limit to request from a cluster for one of its jobs that is estimated at `seconds`."""
        minutes = 5 + ceil(_TIME_LIMIT_FACTOR * seconds / 60)
        return minutes + (_PLUGIN_TIME_LIMIT_MINUTES if self.plugins else 0)

    # Chunks

    def _choose_chunk_size(self) -> int:
        if self.input.chunk is not None:
            return self.input.chunk
        cost = self.cost
        total_seconds = self.trial_count * cost.seconds
        min_job_seconds = _MIN_RATIO_TO_SETUP_TIME * cost.setup_seconds
        if total_seconds <= max(_MIN_SECONDS_TO_SPLIT, 2 * min_job_seconds):
            return self.trial_count
        # An even number of jobs keeps two cores equally busy.
        job_count = 2 * ceil(total_seconds / max(_TARGET_JOB_SECONDS, min_job_seconds) / 2)
        return ceil(self.trial_count / min(job_count, MAX_JOB_COUNT // 10))

    @cached_property
    def _stored_chunks(self) -> list[range]:
        return list_valid_chunks(self.directory)

    @cached_property
    def chunks(self) -> list[range]:
        """The trials of each of its chunks, stored or not."""
        chunks = partition_trials(self._stored_chunks, self.trial_count, self.trial_count)
        if set(chunks) <= set(self._stored_chunks):
            return chunks  # Nothing is missing, so the cost is not estimated.
        chunk_size = self._choose_chunk_size()
        if self.trial_count > MAX_JOB_COUNT * chunk_size:
            raise InputError(
                f"{self.name}: trials={self.trial_count:,} with chunk={chunk_size:,} needs more than "
                f"{MAX_JOB_COUNT:,} jobs; raise `chunk`"
            )
        return partition_trials(self._stored_chunks, self.trial_count, chunk_size)

    @property
    def chunk_paths(self) -> list[Path]:
        """The file of each of `chunks`."""
        return [get_chunk_path(self.directory, chunk) for chunk in self.chunks]

    @property
    def missing_chunks(self) -> list[range]:
        """The chunks that were not stored when `chunks` was first used."""
        stored_chunks = set(self._stored_chunks)
        return [chunk for chunk in self.chunks if chunk not in stored_chunks]

    def list_corrupt_files(self) -> list[Path]:
        """Return its chunks, prepared datasets and kernel blocks that exist and do not match their checksums."""
        unverified_chunks = sorted(set(list_chunks(self.directory)) - set(self._stored_chunks), key=lambda r: r.start)
        paths = [get_chunk_path(self.directory, chunk) for chunk in unverified_chunks]
        paths += [dataset.prepared_path for dataset in self.datasets]
        corrupt_paths = [path for path in paths if path.exists() and not has_valid_checksum(path)]
        return corrupt_paths + self.kernel_plan.list_corrupt_files()

    @cached_property
    def _chunks_with_shared_points(self) -> list[tuple[range, Path]]:
        directories = find_directories_with_grid_points(self.experiment_directory, self._grid_point_keys)
        return [
            (chunk, get_chunk_path(directory, chunk))
            for directory in directories
            if directory != self.directory
            for chunk in list_chunks(directory)
        ]

    def find_reusable_chunks(self, trials: range) -> list[Path]:
        """Return the chunks under other cache keys that hold some rows of `trials`, or none for a forced rerun."""
        candidates = [] if trials in self._stored_chunks else self._chunks_with_shared_points
        return [path for chunk, path in candidates if chunk.start < trials.stop and trials.start < chunk.stop]

    def record_latest_run(self) -> None:
        """Make its trials those that `load_trials` returns by default."""
        write_latest_run(self.directory, self.trial_count)

    # Jobs

    def get_in_memory_arguments(self, trials: range) -> Parameters:
        """Return the arguments with which `run_chunk` computes `trials` and stores nothing."""
        is_theory = isinstance(self.input, TheoryInput)
        return {
            "trials": trials,
            "working_directory": str(self.paths.working_directory),
            "experiments": self.input.experiments,
            "key_inputs": asdict(self.run_settings),
            "datasets": {dataset.file.identity: dataset.chunk_input for dataset in self.datasets},
            "kernel_stores": self.kernel_plan.describe_stores(trials),
            "theory": {name: getattr(self.input, name) for name in ("table", "points")} if is_theory else None,
        }

    def get_job_arguments(self, trials: range) -> Parameters:
        """Return the arguments, as built-in types, with which `run_chunk` computes and stores `trials`."""
        source_hashes = [self._source_hash, *self._plugin_hashes.values()]
        return self.get_in_memory_arguments(trials) | {
            "experiments": [experiment.model_dump() for experiment in self.input.experiments],
            "key_inputs": asdict(self.key_inputs),
            "path": str(get_chunk_path(self.directory, trials).absolute()),
            "results_directory": str(self.paths.results_directory.absolute()),
            "plugins": self.plugins,
            "package_path": list(sys.path),
            "source_checksums": {path: value for source in source_hashes for path, value in source.checksums.items()},
            "reusable_paths": [str(path.absolute()) for path in self.find_reusable_chunks(trials)],
        }

    # Checks before the first job

    def check_resources(self) -> None:
        """Raise InputError if the solver is not installed, or if a missing chunk would exceed `memory_limit_gb`."""
        if not self.missing_chunks:
            return
        if solver := self.run_settings.cvxpy_solver:
            from interpolab.solvers.cvxpy_backend import check_solver

            check_solver(solver)
        gigabytes = self.estimate_megabytes(max(self.missing_chunks, key=len)) / 1000
        limit = self.paths.settings.memory_limit_gb
        if gigabytes > limit:
            raise InputError(
                f"{self.name} would need about {gigabytes:.1f} GB in one job, above memory_limit_gb={limit:g}; "
                "raise that limit or reduce the size of the data"
            )

    def validate_datasets(self) -> None:
        """Raise InputError if a prepared dataset does not suit the settings. This may fit a few trials."""
        for generator in self._dataset_generators:
            source = self.dataset_sources.get_source(generator)
            if source.prepared_path.exists():
                with prefix_errors(source.name):
                    generator.validate_dataset(source.load())
        if self.input.must_interpolate:
            self._check_interpolator_exists()

    def _check_interpolator_exists(self) -> None:
        source = self.datasets[0]
        dataset = source.load()
        context = RunContext(lambda file: dataset)
        # The first grid point has the least noise, and the existence of an interpolator does not depend on p.
        method = self.grid_points[0].method
        probe = [replace(self.grid_points[0], method=type(method)(**method.parameters | {"p": 2}))]
        trial_count = min(self.trial_count, _INTERPOLATION_PROBE_TRIALS)
        for trial in range(trial_count):
            rows = run_trials(probe, range(trial, trial + 1), self.run_settings.seed, self.input.stream, context)
            if rows["outcome"].iloc[0] == FitStatus.INTERPOLATES.label:
                return
        raise InputError(
            f"{source.name}: its {source.shape.n} rows of {source.shape.d} features cannot be interpolated in any of "
            f"the first {trial_count} splits; use it as the `table` of an experiment, with a smaller `n` or another "
            "method"
        )

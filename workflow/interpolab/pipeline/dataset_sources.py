"""`DatasetSource`: the files and cache key of a table or image set, and the prepared arrays that jobs read."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from interpolab.common.errors import UnavailableError, require_extra
from interpolab.common.files import compute_file_sha256, compute_hash
from interpolab.datasets.dataset import Dataset, load_dataset, read_stored_shape, save_dataset
from interpolab.datasets.download import PublicFile, verify_checksum
from interpolab.datasets.formats import ImageFile, TableFile
from interpolab.datasets.image_files import list_image_files
from interpolab.datasets.named_images import MNIST_FILES, get_assumed_shape, get_source_version
from interpolab.experiments.context import LOCATION_SETTINGS
from interpolab.experiments.costs import Shape, get_dataset_shape
from interpolab.experiments.experiment_config import Parameters
from interpolab.experiments.plugins import load_function, wrap_plugin_call
from interpolab.pipeline.checksums import has_valid_checksum, write_with_checksum
from interpolab.pipeline.dependencies import DependencyRecorder, record_dependencies
from interpolab.pipeline.dependency_files import resolve_cache_key
from interpolab.pipeline.run_paths import RunPaths
from interpolab.pipeline.source_hash import (
    NUMERICAL_LIBRARIES,
    SourceHash,
    get_library_versions,
    get_script_path,
    hash_plugin_file,
    hash_source,
)

DatasetFile = TableFile | ImageFile

# Estimates use these sizes until a dataset has been downloaded.
_ASSUMED_TABLE_SHAPE = (100, 10_000)
_ASSUMED_TABLE_TEST_ROWS = 20
_ASSUMED_IMAGE_TEST_ROWS = 10_000
_PATH_SETTINGS = ("path", "label_file", "test_path")
_READER_SOURCES = ("common", "datasets", "pipeline.dataset_sources", get_script_path("prepare_table"))


def _record_tfds_versions(name: str, dependencies: DependencyRecorder) -> None:
    """Record which versions of the image set `name` tensorflow-datasets has on disk, since it reads the newest."""
    data_directory = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    directory = data_directory / name.replace(":", "/").partition("/")[0]
    dependencies.add_path("directory", directory)
    for description_path in directory.rglob("dataset_info.json"):
        dependencies.add_path("file", description_path)
        dependencies.add_path("directory", description_path.parent.parent)


class DatasetSource:
    """The dataset that the settings `file` describe, in the run with the directories `paths`."""

    def __init__(self, file: DatasetFile, paths: RunPaths) -> None:
        self.file = file
        self.paths = paths
        self.image_set_name = file.name if isinstance(file, ImageFile) else None
        self.name = str(self.image_set_name or file.path)
        self.loader = file.loader
        self.needs_tfds = isinstance(file, ImageFile) and file.needs_tfds
        self.download_error = ""

    # Source files

    @cached_property
    def _public_files_by_path(self) -> dict[str, PublicFile]:
        downloads = MNIST_FILES if self.image_set_name == "mnist_full" else {}
        if isinstance(self.file, TableFile) and self.file.url and self.file.sha256:
            downloads = {self.file.path: (self.file.url, self.file.sha256)}
        return {path: self.paths.get_public_file(path, url, sha256) for path, (url, sha256) in downloads.items()}

    @property
    def public_files(self) -> list[PublicFile]:
        """The files that are downloaded unless they are on disk."""
        return list(self._public_files_by_path.values())

    @cached_property
    def missing_files(self) -> list[PublicFile]:
        """The public files that are not on disk."""
        return [public_file for public_file in self.public_files if public_file.find_on_disk() is None]

    def retrieve(self) -> list[Path]:
        """Return the paths of its public files, after downloading those that are missing."""
        return list(map(self._find_path, self._public_files_by_path))

    def download(self) -> None:
        """Download `missing_files` and empty that list, or store the reason for the failure in `download_error`."""
        try:
            self.retrieve()
            self.missing_files = []
        except UnavailableError as error:
            self.download_error = str(error)

    def _find_path(self, path: str) -> Path:
        """Return the location on disk of `path` from the settings, after downloading it if necessary."""
        settings = self.paths.settings
        if public_file := self._public_files_by_path.get(path):
            return public_file.retrieve(settings.offline, settings.download_timeout)
        return self.paths.find_user_file(path)

    def _compute_checksums(self, path: str) -> dict[Path, str]:
        """Return the SHA-256 of each file that the reader may open for `path`, which is a file or a directory."""
        location = self._find_path(path)
        if isinstance(self.file, TableFile) and self.file.sha256 and path == self.file.path:
            verify_checksum(location, self.file.sha256, location)
        if isinstance(self.file, ImageFile) and not self.loader:
            files = list_image_files(location)
        else:
            files = sorted(filter(Path.is_file, location.rglob("*"))) if location.is_dir() else [location]
        return {file: compute_file_sha256(file) for file in files}

    @cached_property
    def _checksums_by_path(self) -> dict[str, dict[Path, str]]:
        paths = [path for path in self.file.list_paths() if path not in self._public_files_by_path]
        return {path: self._compute_checksums(path) for path in paths}

    @property
    def user_files(self) -> dict[Path, str]:
        """The SHA-256 of each of its files that is not public."""
        return {file: value for checksums in self._checksums_by_path.values() for file, value in checksums.items()}

    @property
    def checksum(self) -> str:
        """The SHA-256 of its first file, or an empty string if a library provides the data."""
        return [*(public_file.sha256 for public_file in self.public_files), *self.user_files.values(), ""][0]

    # Cache key

    @cached_property
    def _source_hashes(self) -> list[SourceHash]:
        if not self.loader:
            return [hash_source(*_READER_SOURCES)]
        load_function(self.loader, self.paths.working_directory)  # This reports a missing file or function.
        return [hash_source(*_READER_SOURCES), hash_plugin_file(str(self.loader), self.paths.working_directory)]

    @property
    def _parent_directory(self) -> Path:
        return self.paths.results_directory / "data" / ("tfds" if self.needs_tfds else "tables")

    def _describe_content(self, path: str) -> list[object]:
        """Return what identifies the content at `path`, wherever it is.

        A file's suffix selects its reader, and within a directory its whole name may.
        """
        if public_file := self._public_files_by_path.get(path):
            return [Path(path).suffixes, [(".", public_file.sha256)]]
        location = self._find_path(path)
        files = [(str(file.relative_to(location)), value) for file, value in self._checksums_by_path[path].items()]
        return [Path(path).suffixes, files]

    @cached_property
    def cache_key(self) -> str:
        """The hash of its content, its reader's settings and the code that reads it."""
        file_settings: Parameters = self.file.file_settings
        settings = {name: value for name, value in file_settings.items() if name not in LOCATION_SETTINGS}
        content = {name: self._describe_content(path) for name in _PATH_SETTINGS if (path := file_settings.get(name))}
        version = self.image_set_name and get_source_version(self.image_set_name)
        code = [source.digest for source in self._source_hashes], get_library_versions(*NUMERICAL_LIBRARIES)
        base_key = compute_hash(content, version, settings, code)
        return resolve_cache_key(self._parent_directory, base_key, self.paths.working_directory)

    @property
    def prepared_path(self) -> Path:
        """The .npz file that holds the validated arrays."""
        return self._parent_directory / self.cache_key / "table.npz"

    @property
    def chunk_input(self) -> Dataset | str:
        """What `run_chunk` receives for this dataset."""
        return str(self.prepared_path.absolute())

    @property
    def job_arguments(self) -> Parameters:
        """The arguments of `store_dataset` and `retrieve_dataset`, as built-in types."""
        checksums = {path: checksum for source in self._source_hashes for path, checksum in source.checksums.items()}
        return {
            "is_image_set": isinstance(self.file, ImageFile),
            "file": self.file.file_settings,
            "plugins": [self.loader] if self.loader else [],
            "package_path": list(sys.path),
            "source_checksums": checksums | {str(path): checksum for path, checksum in self.user_files.items()},
        }

    # Arrays

    def _call_loader(self, path: Path) -> object:
        assert self.loader is not None
        loader = load_function(self.loader, self.paths.working_directory)
        with wrap_plugin_call(loader):
            return loader(path)

    def read(self) -> Dataset:
        """Read the dataset from its source files, which are downloaded if necessary."""
        from interpolab.datasets.sources import read_dataset

        settings = self.paths.settings
        loader = self._call_loader if self.loader else None
        return read_dataset(self.file, self._find_path, loader, settings.memory_limit_gb, settings.offline)

    def prepare(self) -> None:
        """Write `prepared_path`, unless it is already valid."""
        if not has_valid_checksum(self.prepared_path):
            store_dataset(self.job_arguments, self.paths, self.prepared_path)

    def load(self) -> Dataset:
        """Load the dataset from `prepared_path`."""
        return load_dataset(self.prepared_path)

    @cached_property
    def shape(self) -> Shape:
        """Its size, which is an estimate if reading it needs a download or tensorflow-datasets."""
        if has_valid_checksum(self.prepared_path):
            return Shape(*read_stored_shape(self.prepared_path))
        if self.needs_tfds:
            require_extra("tfds", "tensorflow_datasets")
        if self.needs_tfds or self.missing_files:
            n, d = get_assumed_shape(self.image_set_name) if self.image_set_name else _ASSUMED_TABLE_SHAPE
            test_rows = _ASSUMED_IMAGE_TEST_ROWS if self.image_set_name else _ASSUMED_TABLE_TEST_ROWS
            return Shape(n, d, n * d, test_rows if self.file.uses_official_split else 0)
        return get_dataset_shape(self.read())


def _build_source(arguments: Parameters, paths: RunPaths) -> DatasetSource:
    file_class = ImageFile if arguments["is_image_set"] else TableFile
    return DatasetSource(file_class.model_validate(arguments["file"]), paths)


def retrieve_dataset(arguments: Parameters, paths: RunPaths) -> None:
    """Find or download the public files of the dataset whose `job_arguments` are `arguments`."""
    _build_source(arguments, paths).retrieve()


def store_dataset(arguments: Parameters, paths: RunPaths, output_path: str | Path) -> None:
    """Read the dataset whose `job_arguments` are `arguments`, and write its arrays to `output_path`."""
    source = _build_source(arguments, paths)
    keyed_files = [*source.retrieve(), *arguments["source_checksums"]]
    with record_dependencies(
        paths.working_directory, paths.results_directory, arguments["plugins"], arguments["package_path"]
    ) as dependencies:
        dependencies.exclude(keyed_files)
        dataset = source.read()
    if source.needs_tfds:
        _record_tfds_versions(source.name, dependencies)
    dependency_file = dependencies.save(Path(output_path).parent)
    with write_with_checksum(output_path, arguments["source_checksums"], dependency_file) as temp_path:
        save_dataset(temp_path, dataset)


class DatasetSources:
    """The dataset sources of the run with the directories `paths`. `create_source` is called once per dataset."""

    def __init__(
        self, paths: RunPaths, create_source: Callable[[DatasetFile, RunPaths], DatasetSource] = DatasetSource
    ) -> None:
        self.paths = paths
        self._create_source = create_source
        self._sources_by_identity: dict[str, DatasetSource] = {}

    def get_source(self, file: DatasetFile) -> DatasetSource:
        """Return the source of `file`, which may be a data generator with further settings."""
        if file.identity not in self._sources_by_identity:
            file_class = ImageFile if isinstance(file, ImageFile) else TableFile
            source = self._create_source(file_class.model_validate(file.file_settings), self.paths)
            self._sources_by_identity[file.identity] = source
        return self._sources_by_identity[file.identity]

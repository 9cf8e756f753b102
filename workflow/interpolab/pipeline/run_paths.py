"""The directories that a run reads and writes."""

from dataclasses import dataclass
from pathlib import Path

from interpolab.common.errors import InputError
from interpolab.datasets.download import PublicFile
from interpolab.pipeline.config import Settings


@dataclass(frozen=True)
class RunPaths:
    """The paths of a run. Paths in `settings` are relative to `working_directory`, not to `output_directory`."""

    settings: Settings
    working_directory: Path
    output_directory: Path

    @property
    def results_directory(self) -> Path:
        return self.output_directory / "results" / self.settings.preset

    @property
    def figures_directory(self) -> Path:
        return (self.output_directory if self.settings.preset == "default" else self.results_directory) / "figures"

    @property
    def baselines_directory(self) -> Path:
        return self._resolve_user_path(self.settings.baselines)

    @property
    def backup_directory(self) -> Path:
        return self.results_directory / "replaced"

    def _resolve_user_path(self, path: str) -> Path:
        return self.working_directory / Path(path).expanduser()

    def list_search_paths(self, path: str) -> list[Path]:
        """Return `path` relative to the working directory, to `data_dir`, and to the directory of downloads."""
        return [
            self._resolve_user_path(path),
            self._resolve_user_path(self.settings.data_dir) / path,
            self.output_directory.absolute() / "data" / path,
        ]

    def find_user_file(self, path: str) -> Path:
        """Return the file or directory `path`, relative to the working directory or else to `data_dir`."""
        candidates = dict.fromkeys(self.list_search_paths(path)[:2])
        found = next(filter(Path.exists, candidates), None)
        if found is None:
            raise InputError(f"{path} was not found; looked at {' and '.join(map(str, candidates))}")
        return found

    def get_public_file(self, path: str, url: str, sha256: str) -> PublicFile:
        """Return the file that is either in `data_dir` as `path`, or downloaded from `url`."""
        return PublicFile(url, sha256, tuple(self.list_search_paths(path)[1:]))

"""The cache key and the setting columns of a grid point, with which each of its trials is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from interpolab.common.csv_io import to_column_value
from interpolab.common.files import compute_hash
from interpolab.experiments.context import LOCATION_SETTINGS
from interpolab.experiments.parameter_grid import GridPoint

GRID_POINT_KEY_COLUMN = "cell"


@dataclass(frozen=True)
class CacheKeyInputs:
    """Everything that determines a row of results, besides its grid point and its trial index."""

    seed: int
    stream: str  # The name that, with `seed`, selects the random streams.
    cvxpy_solver: str | None  # None selects the dedicated solvers.
    code_hash: str = ""  # It covers interpolab's source files and the versions of the numerical libraries.
    input_hashes: Mapping[str, str] = field(default_factory=dict)  # By plug-in name, and by a dataset's identity.

    def compute_key(self, point: GridPoint) -> str:
        """Return the cache key of the rows of `point`, which is independent of its label and of the other points."""
        data_parameters = point.generator.parameters
        dataset_key = None
        if point.generator.file is not None:
            data_parameters = {name: value for name, value in data_parameters.items() if name not in LOCATION_SETTINGS}
            dataset_key = self.input_hashes[point.generator.file.identity]
        return compute_hash(
            (self.seed, self.stream, self.cvxpy_solver),
            (self.code_hash, [self.input_hashes.get(name) for name in point.plugin_names]),
            (point.generator_name, sorted(data_parameters.items()), dataset_key),
            (point.method_name, sorted(point.method.parameters.items())),
            (sorted(point.metric_names), sorted(point.metric_settings.items())),
        )

    def build_setting_columns(self, point: GridPoint, used_names: set[str]) -> dict[str, object]:
        """Return the settings of `point` that are not axes, by column name.

        A name that is in `used_names`, or that two settings share, gets the prefix `run_`, `data_` or `method_`.
        """
        run_settings = {"model": point.generator_name, "method": point.method_name, "seed": self.seed}
        run_settings["solver"] = self.cvxpy_solver or "dedicated"
        groups = {"run": run_settings, "data": point.generator.parameters, "method": point.method.parameters}
        columns: dict[str, object] = {}
        for prefix, settings in groups.items():
            for name, value in settings.items():
                is_axis = (name in point.axes or name in point.derived) and (prefix != "run" or name == "model")
                if value is not None and to_column_value(value) != "[]" and not is_axis:
                    column = f"{prefix}_{name}" if name in used_names or name in columns else name
                    columns[column] = to_column_value(value)
        return columns

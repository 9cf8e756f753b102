"""The settings that locate a dataset and describe how to read it."""

import codecs
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from interpolab.common.files import compute_hash
from interpolab.common.schema import ConfigModel, Integer, Text, as_list

ClassNames = Annotated[list[Text], BeforeValidator(as_list), Field(min_length=1)]
ColumnNames = Annotated[list[Text], BeforeValidator(as_list)]


class DatasetFormat(ConfigModel):
    """The settings that tables and image sets share. Without `negative` and `positive`, every class is kept."""

    loader: Text | Callable[..., object] | None = None  # FILE.py:function, which takes the path and returns arrays.
    negative: ClassNames | None = None
    positive: ClassNames | None = None
    split: Literal["random", "official"] | None = None  # None means official if a setting names a test part.
    test_path: Text | None = None

    @property
    def chosen_classes(self) -> list[str]:
        return [*(self.negative or []), *(self.positive or [])]

    @property
    def uses_official_split(self) -> bool:
        return self.split == "official" or (self.split is None and self._names_test_part)

    @property
    def _names_test_part(self) -> bool:
        return self.test_path is not None


class TableFormat(DatasetFormat):
    """The settings that locate the features and labels in a table. A value of None is inferred from the file."""

    task: Literal["classification", "regression"] = "classification"
    label: Text | None = None
    id_columns: ColumnNames = Field(default_factory=list)
    keep_columns: ColumnNames = Field(default_factory=list)
    categorical: ColumnNames = Field(default_factory=list)
    missing: Literal["error", "drop_rows", "mean"] = "error"
    split_column: Text | None = None
    features_in_rows: bool = False
    features: Text = "X"
    sheet: Text | None = None

    label_file: Text | None = None
    label_sheet: Text | None = None
    label_header: bool | None = None
    sample_column: Text | None = None  # A column of the label file.
    join_by: Literal["name", "position"] = "name"

    encoding: str = Field(default="utf-8-sig", validate_default=True)
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    skip_rows: Annotated[Integer, Field(ge=0)] | None = None
    header: bool | None = None

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)  # This also rejects binary codecs, such as base64.
        except LookupError as error:
            raise ValueError("should be the name of a text encoding") from error
        return codecs.lookup(encoding).name

    @model_validator(mode="after")
    def _reject_conflicting_settings(self) -> Self:
        if self.task == "regression" and self.chosen_classes:
            raise ValueError("`negative` and `positive` choose classes, and task: regression has none")
        if self.loader and self.label_file:
            raise ValueError("a `loader` returns the labels, so it takes no `label_file`")
        if self.test_path and self.split_column:
            raise ValueError("`test_path` and `split_column` both define the test rows; give only one")
        return self

    @property
    def _names_test_part(self) -> bool:
        return self.test_path is not None or self.split_column is not None


class TableFile(TableFormat):
    """The location of a table, and the settings for reading it."""

    path: Text
    url: Annotated[str, Field(pattern="^https?://")] | None = None
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None

    @model_validator(mode="after")
    def _require_checksum(self) -> Self:
        if self.url and not self.sha256:
            raise ValueError("a `url` needs the file's `sha256`")
        return self

    @property
    def file_settings(self) -> dict[str, object]:
        """The settings of this class, without those that a subclass adds."""
        return self.model_dump(include=set(TableFile.model_fields))

    @cached_property
    def identity(self) -> str:
        """A hash that is equal for equal `file_settings`."""
        return compute_hash(self.file_settings)

    def list_paths(self) -> list[str]:
        """Return the paths that the settings name, starting with `path`."""
        return [path for path in (self.path, self.label_file, self.test_path) if path]


class ImageFormat(DatasetFormat):
    """The settings that locate the pixels and labels in an image set."""

    images: Text = "images"  # The names of the arrays in an .npz file.
    labels: Text = "labels"
    channel_axis: Integer | None = None  # None means the last axis, unless the shape looks channel-first.

    @field_validator("channel_axis")
    @classmethod
    def _normalize_channel_axis(cls, axis: int | None) -> int | None:
        if axis not in (None, 1, -3, 3, -1):
            raise ValueError("should be 1 for images of shape (N, C, H, W), or -1 for (N, H, W, C)")
        return axis and (1 if axis in (1, -3) else -1)


class ImageFile(ImageFormat):
    """The location or name of an image set, and the settings for reading it."""

    path: Text | None = None
    name: Annotated[str, Field(pattern=r"^\w[\w./:*=,-]*$")] | None = None

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if (self.path is None) == (self.name is None):
            raise ValueError("give either `path` (an .npz file or a directory of idx files) or `name` (such as mnist)")
        if self.name and (self.loader or self.test_path or self.channel_axis):
            raise ValueError(f"`loader`, `test_path` and `channel_axis` apply to a `path`, not to name: {self.name}")
        return self

    @property
    def needs_tfds(self) -> bool:
        return self.name not in (None, "mnist", "mnist_full")

    @property
    def file_settings(self) -> dict[str, object]:
        """The settings of this class, without those that a subclass adds."""
        return self.model_dump(include=set(ImageFile.model_fields))

    @cached_property
    def identity(self) -> str:
        """A hash that is equal for equal `file_settings`."""
        return compute_hash(self.file_settings)

    def list_paths(self) -> list[str]:
        """Return the paths that the settings name, starting with `path`. A named image set has none."""
        return [path for path in (self.path, self.test_path) if path]

"""Reading and validation of labelled images. The dataset's X has shape (N, H, W, C) and keeps its source's dtype."""

import hashlib
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.image_axes import move_channels_last
from interpolab.datasets.archives import Archive
from interpolab.datasets.dataset import Dataset
from interpolab.datasets.delimited import open_decompressed
from interpolab.datasets.duplicates import find_first_copies, select_samples_to_keep
from interpolab.datasets.formats import ImageFormat
from interpolab.datasets.guards import DEFAULT_MEMORY_LIMIT_GB, MemoryLimit, wrap_parse_errors
from interpolab.datasets.labels import check_test_classes, encode_classes
from interpolab.datasets.messages import describe_split, format_count

_IDX_IMAGES_NAME = re.compile(r"(?P<prefix>.*)(?P<part>train|t10k|test)-images[-.]idx3-ubyte(\.gz)?")
_IDX_UINT8_MAGIC = b"\x00\x00\x08"


class ImagePart(NamedTuple):
    """The unvalidated images and labels of an image set, or of its training or test part."""

    source: Path | str
    images: Array
    labels: Array


def list_image_files(path: Path) -> list[Path]:
    """Return the files that `read_image_parts` reads for `path`."""
    return [file for pair in _list_idx_pairs(path) for file in pair] if path.is_dir() else [path]


def read_image_parts(
    path: Path, settings: ImageFormat, memory_limit_gb: float = DEFAULT_MEMORY_LIMIT_GB
) -> list[ImagePart]:
    """Read the .npz file or the directory of idx files at `path`. A directory may hold a training and a test part."""
    limit = MemoryLimit(memory_limit_gb)
    if path.is_dir():
        return [read_idx_pair(image_path, label_path, limit) for image_path, label_path in _list_idx_pairs(path)]
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: images must be an .npz file or a directory of idx files; set `loader` for others")
    # The archive gets no limit, because its estimate assumes float64 copies and images keep their dtype.
    archive = Archive(path)
    key = archive.get_key(settings.images, "images")
    limit.check_size(path, archive.headers[key].byte_count)
    return [ImagePart(path, archive.read_dense(key), archive.read_dense(archive.get_key(settings.labels, "labels")))]


def build_image_dataset(parts: Sequence[ImagePart], settings: ImageFormat, order: Array | None = None) -> Dataset:
    """Validate `parts`, which is one image set or a training part and a test part, and keep the chosen classes.

    `order` permutes the images of merged parts.
    """
    parts = [_validate_part(part, settings.channel_axis) for part in parts]
    source = " and ".join(dict.fromkeys(str(part.source) for part in parts))
    is_official = settings.uses_official_split
    if is_official and len(parts) == 1:
        raise InputError(f"{source} has no test part for `split: official`; set `test_path`, or use a set that has one")
    shapes = [part.images.shape[1:] for part in parts]
    if shapes[0] != shapes[-1]:
        raise InputError(f"{source}: the training images have shape {shapes[0]}, and the test images {shapes[-1]}")
    images = np.concatenate([part.images for part in parts])
    labels = np.concatenate([part.labels for part in parts])
    is_test = np.arange(len(labels)) >= len(parts[0].labels)
    if order is not None:
        images, labels, is_test = images[order], labels[order], is_test[order]

    classes = encode_classes(
        source, labels, settings.negative, settings.positive, lambda index: f"image {index + 1}", "`labels`"
    )
    summary = f"Read {len(images):,} images of {' x '.join(map(str, shapes[0]))}."
    if len(classes.indices) < len(images):
        images, labels, is_test = images[classes.indices], labels[classes.indices], is_test[classes.indices]
    y = classes.y
    first_copies = find_first_copies(hashlib.sha1(image.tobytes()).digest() for image in images)
    duplicates = format_count(len(y) - len(np.unique(first_copies)), "exact duplicate")
    is_kept = select_samples_to_keep(first_copies, y, is_official)
    if not is_kept.all():
        images, labels, y, is_test = images[is_kept], labels[is_kept], y[is_kept], is_test[is_kept]
        summary += f" Dropped {duplicates}."
    elif (first_copies != np.arange(len(y))).any():
        summary += f" Kept {duplicates}, because {'the split is official' if is_official else 'some labels differ'}."
    messages = [summary, *classes.messages]
    test_count = int(is_test.sum())
    if len(parts) > 1:
        messages.append(describe_split(len(images) - test_count, test_count, "image", is_official))
    if is_official:
        if not test_count:
            raise InputError(f"{source}: the test part has no image of the classes in `negative` and `positive`")
        check_test_classes(source, labels, y, test_count)
    return Dataset(images, y, classes.n_classes, int((~is_kept).sum()), messages, test_count if is_official else 0)


def _validate_part(part: ImagePart, channel_axis: int | None) -> ImagePart:
    """Return `part` with finite images of shape (N, H, W, C) and labels of shape (N,), or raise InputError."""
    source, images, labels = part.source, part.images, np.atleast_1d(np.squeeze(part.labels))
    if images.ndim not in (3, 4) or not images.size:
        raise InputError(f"{source}: the images have shape {images.shape}, and must be (N, H, W) or (N, H, W, C)")
    if images.dtype.kind not in "biuf":
        raise InputError(f"{source}: pixels must be real numbers, not {images.dtype}")
    if labels.shape != images.shape[:1]:
        raise InputError(f"{source}: {len(images)} images do not match labels of shape {labels.shape}")
    if images.ndim == 3:
        if channel_axis is not None:
            raise InputError(f"{source}: `channel_axis` is set, but images of shape {images.shape} have no such axis")
        images = images[..., None]
    else:
        images = move_channels_last(images, channel_axis, str(source))
    if images.dtype.kind == "f" and not (is_finite := np.isfinite(images).all(axis=(1, 2, 3))).all():
        raise InputError(f"{source}, image {is_finite.argmin() + 1}: a pixel is missing or infinite")
    return ImagePart(source, images, labels)


def _list_idx_pairs(directory: Path) -> list[tuple[Path, Path]]:
    """Return each image file in `directory` with its label file, starting with the training part."""
    matches = list(filter(None, (_IDX_IMAGES_NAME.fullmatch(file.name) for file in sorted(directory.iterdir()))))
    if not matches:
        raise InputError(
            f"{directory} holds no idx files, named like train-images-idx3-ubyte.gz; set `loader` for other formats"
        )
    if len(prefixes := sorted({match["prefix"] for match in matches})) > 1:
        raise InputError(
            f"{directory} holds several image sets ({prefixes[0]}*, {prefixes[1]}*); give each its own directory"
        )
    # A part may be present twice, compressed and uncompressed.
    name_by_part = {match["part"]: match.string for match in matches}
    if {"t10k", "test"} <= name_by_part.keys():
        raise InputError(f"{directory} holds two test parts, {name_by_part['t10k']} and {name_by_part['test']}")
    names = [name_by_part[part] for part in ("train", "t10k", "test") if part in name_by_part]
    return [(directory / name, _find_idx_labels(directory / name)) for name in names]


def _find_idx_labels(image_path: Path) -> Path:
    name = re.sub(r"images(.)idx3-ubyte(\.gz)?$", r"labels\1idx1-ubyte", image_path.name)
    for label_path in (image_path.with_name(f"{name}.gz"), image_path.with_name(name)):
        if label_path.is_file():
            return label_path
    raise InputError(f"{image_path} has no labels: {name} was not found beside it")


def read_idx_pair(image_path: Path, label_path: Path, limit: MemoryLimit) -> ImagePart:
    """Read the idx files `image_path` and `label_path`, which may be compressed."""
    images, labels = _read_idx(image_path, 3, limit), _read_idx(label_path, 1, limit)
    if len(images) != len(labels):
        raise InputError(f"{image_path} has {len(images)} images, and {label_path} {len(labels)} labels")
    return ImagePart(image_path.parent, images, labels)


def _read_idx(path: Path, ndim: int, limit: MemoryLimit) -> Array:
    with wrap_parse_errors(path, "idx"), open_decompressed(path) as stream:
        if stream.read(4) != _IDX_UINT8_MAGIC + bytes([ndim]):
            raise ValueError(f"its header does not declare a {ndim}-dimensional array of bytes")
        shape = np.frombuffer(stream.read(4 * ndim), ">u4").tolist()
        limit.check_size(path, math.prod(shape))
        # Reading one extra byte makes the reshape fail if the file is longer than its header declares.
        return np.frombuffer(stream.read(math.prod(shape) + 1), np.uint8).reshape(shape)

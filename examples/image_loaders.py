"""Loaders for `model: images`: CIFAR's binary batches, and a directory of PNG files.

data: {model: images, path: cifar-10-batches-bin, loader: "image_loaders.py:load_cifar", split: official}
data: {model: images, path: pets/train, test_path: pets/test, loader: "image_loaders.py:load_png_directory"}
"""

import numpy as np
from PIL import Image

CIFAR_SHAPE = (3, 32, 32)


def load_cifar(directory):
    """Return X, y, X_test and y_test from `directory`, the unpacked binary version of CIFAR-10 or CIFAR-100.

    The binary version is used because the Python version is a pickle, which can run code when it is loaded.
    """
    if (directory / "batches.meta.txt").exists():
        train_paths, test_path = sorted(directory.glob("data_batch_*.bin")), directory / "test_batch.bin"
        names_path, label_bytes = directory / "batches.meta.txt", 1
    elif (directory / "fine_label_names.txt").exists():
        train_paths, test_path = [directory / "train.bin"], directory / "test.bin"
        names_path, label_bytes = directory / "fine_label_names.txt", 2  # The coarse label precedes the fine one.
    else:
        raise FileNotFoundError(f"{directory} is not cifar-10-batches-bin or cifar-100-binary, the binary versions")
    class_names = np.array(names_path.read_text().split())

    def read_batches(paths):
        record_bytes = label_bytes + np.prod(CIFAR_SHAPE)
        records = np.concatenate([np.fromfile(path, np.uint8).reshape(-1, record_bytes) for path in paths])
        images = records[:, label_bytes:].reshape(-1, *CIFAR_SHAPE).transpose(0, 2, 3, 1)
        return images, class_names[records[:, label_bytes - 1]]

    return *read_batches(train_paths), *read_batches([test_path])


def load_png_directory(directory):
    """Return X and y from `directory`, which has a subdirectory of equally sized PNG files for each class.

    If any image has color, grayscale images are repeated over three channels. An alpha channel is dropped.
    """
    paths = sorted(path for path in directory.glob("*/*") if path.suffix.lower() == ".png")
    if not paths:
        raise FileNotFoundError(f"{directory} has no files of the form CLASS/NAME.png")
    images = [read_png(path) for path in paths]
    for path, image in zip(paths, images, strict=True):
        if image.shape[:2] != images[0].shape[:2]:
            raise ValueError(f"{path} has size {image.shape[:2]}, and {paths[0]} has {images[0].shape[:2]}")
    return np.stack(np.broadcast_arrays(*images)), [path.parent.name for path in paths]


def read_png(path):
    """Return the pixels of the PNG file at `path` with shape (H, W, 1) or (H, W, 3), on a scale of 0 to 255."""
    with Image.open(path) as image:
        if image.mode == "I;16":  # Converting 16-bit grayscale with Pillow would clip it.
            return np.atleast_3d(np.asarray(image, np.float32) / 257)
        return np.atleast_3d(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))

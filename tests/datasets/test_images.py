"""Image sets from .npz and idx files, from loaders and arrays, and by name."""

import gzip
import hashlib
import runpy

import numpy as np
import pytest
from PIL import Image

from interpolab import InputError
from interpolab.common.errors import UnavailableError
from interpolab.datasets.formats import ImageFile
from interpolab.datasets.image_files import list_image_files
from interpolab.datasets.sources import build_dataset, read_dataset
from support import CHECKOUT, DATA

rng = np.random.default_rng(8)
EXAMPLE_LOADERS = runpy.run_path(CHECKOUT / "examples" / "image_loaders.py")


def read_images(path, loader=None, **settings):
    return read_dataset(ImageFile(path=path, loader=loader, **settings), loader=loader)


def test_image_classes(tmp_path):
    path = tmp_path / "images.npz"
    images = rng.random((4, 6, 5))
    np.savez(path, images=images, labels=["Cat", "dog", "fox", "cat "])
    dataset = read_images(path, negative=["cat"], positive=["fox"])
    assert dataset.y.tolist() == [-1, 1, -1]
    np.testing.assert_array_equal(dataset.X[..., 0], images[[0, 2, 3]])
    assert "Dropped 1 sample" in dataset.messages[-1]
    with pytest.raises(InputError, match="no class 'owl'"):
        read_images(path, negative=["cat"], positive=["owl"])


def test_all_classes_are_kept_unless_groups_are_named(tmp_path):
    np.savez(tmp_path / "images.npz", images=rng.random((6, 3, 3)), labels=[7, 2, 5, 2, 7, 5])
    dataset = read_images(tmp_path / "images.npz")
    assert (dataset.n_classes, dataset.y.tolist()) == (3, [0, 1, 2, 1, 0, 2])
    dataset = read_images(tmp_path / "images.npz", positive=5)
    assert (dataset.n_classes, dataset.y.tolist()) == (2, [-1, -1, 1, -1, -1, 1])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.ones((4, 3, 8, 8)), "ambiguous shape.*channel_axis"),
        (np.ones((4, 64)), r"must be \(N, H, W\)"),
        (np.ones((5, 8, 8)), "5 images do not match"),
        (np.ones((4, 2, 2)) * [[[1]], [[1]], [[np.nan]], [[1]]], "image 3: a pixel is missing"),
    ],
)
def test_invalid_arrays(tmp_path, images, message):
    np.savez(tmp_path / "images.npz", images=images, labels=[0, 1, 0, 1])
    with pytest.raises(InputError, match=message):
        read_images(tmp_path / "images.npz")


def encode_idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


IMAGES = rng.integers(256, size=(10, 4, 3))
LABELS = np.arange(10) % 2


@pytest.fixture
def idx_directory(tmp_path):
    for part, rows in (("train", slice(6)), ("t10k", slice(6, 10))):
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(encode_idx(IMAGES[rows])))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(encode_idx(LABELS[rows])))
    return tmp_path


@pytest.mark.parametrize("also_uncompressed", [False, True])
def test_a_directory_of_idx_files_gives_each_image_once(idx_directory, also_uncompressed):
    for compressed in list(idx_directory.iterdir()) if also_uncompressed else []:
        compressed.with_suffix("").write_bytes(gzip.decompress(compressed.read_bytes()))
    dataset = read_images(idx_directory)
    np.testing.assert_array_equal(dataset.X[..., 0], IMAGES)
    np.testing.assert_array_equal(dataset.y, 2 * LABELS - 1)
    assert len(list_image_files(idx_directory)) == 4
    assert dataset.test_row_count == 0
    assert dataset.messages[1].startswith("Merged its 6 training and 4 test images")


def test_an_official_split_keeps_the_test_part_last(idx_directory):
    dataset = read_images(idx_directory, split="official")
    np.testing.assert_array_equal(dataset.X[..., 0], IMAGES.astype(np.uint8), strict=True)
    assert (dataset.test_row_count, dataset.messages[1]) == (
        4,
        "Using the official split: 6 training and 4 test images.",
    )


def test_test_path_replaces_the_test_part(idx_directory):
    np.savez(idx_directory / "shifted.npz", images=IMAGES[:3] // 2, labels=[1, 1, 0])
    dataset = read_images(idx_directory, test_path=idx_directory / "shifted.npz")
    np.testing.assert_array_equal(dataset.X[..., 0], np.r_[IMAGES[:6], IMAGES[:3] // 2])
    assert (dataset.test_row_count, dataset.y[6:].tolist()) == (3, [1, 1, -1])
    assert dataset.messages[-1] == "Dropped the test part of `path`, which `test_path` replaces."


@pytest.mark.parametrize(
    ("test_part", "message"),
    [
        ((), "has no test part for `split: official`"),
        ((IMAGES[:2, :3], [0, 1]), r"shape \(4, 3, 1\), and the test images \(3, 3, 1\)"),
        ((IMAGES[:2], [7, 7]), "class '7' is in the test part only"),
        (([IMAGES[0], IMAGES[1, :2]], [0, 1]), "differ in shape"),
        ((IMAGES[:2],), "both X_test and y_test"),
    ],
)
def test_invalid_test_parts(test_part, message):
    with pytest.raises(InputError, match=message):
        build_dataset(ImageFile(path="X and y", split="official"), IMAGES, LABELS, *test_part)


def test_exact_duplicates_are_dropped_unless_the_split_is_official():
    images, labels = IMAGES[[0, 1, 2, 0, 0]], [0, 1, 0, 0, 0]
    dataset = build_dataset(ImageFile(path="X and y"), images, labels)
    assert dataset.messages[0].startswith("Read 5 images of 4 x 3 x 1. Dropped 2 exact duplicates")
    np.testing.assert_array_equal(dataset.X.ravel(), IMAGES[:3].ravel())
    assert len(build_dataset(ImageFile(path="X and y", split="official"), images, labels, images, labels).y) == 10


def test_equal_images_with_different_labels_are_kept_and_reported():
    dataset = build_dataset(ImageFile(path="X and y"), IMAGES[[0, 1, 2, 0, 0]], [0, 1, 0, 1, 0])
    assert dataset.messages[0].startswith("Read 5 images of 4 x 3 x 1. Kept 2 exact duplicates")
    assert len(dataset.y) == 5


def test_channel_axis_selects_the_channels():
    images = rng.random((4, 3, 8, 8))
    first, last = (build_dataset(ImageFile(path="X", channel_axis=axis), images, [0, 1, 0, 1]) for axis in (1, -1))
    np.testing.assert_array_equal(first.X, images.transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(last.X, images)


@pytest.mark.parametrize("version", ["cifar-10", "cifar-100"])
def test_the_cifar_loader(version, tmp_path):
    images = rng.integers(256, size=(10, 32, 32, 3), dtype=np.uint8)
    # A record is its label bytes, followed by the red, green and blue planes in row-major order.
    label_bytes = [LABELS] if version == "cifar-10" else [LABELS + 5, LABELS]
    records = np.column_stack([*label_bytes, *(images[..., k].reshape(10, -1) for k in range(3))]).astype(np.uint8)
    if version == "cifar-10":
        files = {"data_batch_1.bin": records[:3], "data_batch_2.bin": records[3:6], "test_batch.bin": records[6:]}
    else:
        files = {"train.bin": records[:6], "test.bin": records[6:]}
    for name, content in files.items():
        content.tofile(tmp_path / name)
    (tmp_path / ("batches.meta.txt" if version == "cifar-10" else "fine_label_names.txt")).write_text("cat\ndog\n\n")
    dataset = read_images(tmp_path, EXAMPLE_LOADERS["load_cifar"], split="official", positive="cat")
    np.testing.assert_array_equal(dataset.X, images, strict=True)
    assert (dataset.test_row_count, dataset.y.tolist()) == (4, (1 - 2 * LABELS).tolist())


def test_the_png_loader(tmp_path):
    images = rng.integers(256, size=(6, 5, 7, 3), dtype=np.uint8)
    images[1:3] = images[1:3, ..., :1]
    pixels = [images[0], images[1, ..., 0], images[2, ..., 0].astype(np.uint16) * 257, *images[3:]]
    names = [
        "train/cat/0.png",
        "train/cat/1.PNG",
        "train/dog/2.png",
        "train/dog/3.png",
        "test/cat/4.png",
        "test/dog/5.png",
    ]
    for name, image in zip(names, pixels, strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    loader = EXAMPLE_LOADERS["load_png_directory"]
    dataset = read_images(tmp_path / "train", loader, test_path=tmp_path / "test")
    np.testing.assert_array_equal(dataset.X, images)
    assert (dataset.test_row_count, dataset.y.tolist()) == (2, [-1, -1, 1, 1, -1, 1])
    Image.fromarray(images[0, :4]).save(tmp_path / "train/dog/small.png")
    with pytest.raises(ValueError, match=r"small.png has size \(4, 7\)"):
        loader(tmp_path / "train")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-labels-idx1-ubyte.gz", None, "has no labels"),
        ("train-labels-idx1-ubyte.gz", encode_idx(LABELS[:5]), "has 6 images, and .* 5 labels"),
        ("train-images-idx3-ubyte.gz", encode_idx(IMAGES[:6])[:-1], "not a readable idx file"),
        ("train-images-idx3-ubyte.gz", encode_idx(IMAGES[:6]) + b"0", "not a readable idx file"),
        ("train-images-idx3-ubyte.gz", b"<html>", "not a readable idx file"),
        ("train-images-idx3-ubyte.gz", bytes([0, 0, 8, 3]) + b"\x7f" * 12, "memory_limit_gb"),
        ("other-train-images-idx3-ubyte.gz", encode_idx(IMAGES), "several image sets"),
    ],
)
def test_corrupt_idx_directories(idx_directory, name, content, message):
    (idx_directory / name).unlink(missing_ok=True)
    if content is not None:
        (idx_directory / name).write_bytes(gzip.compress(content))
    with pytest.raises(InputError, match=message):
        read_images(idx_directory)


def test_the_sample_of_mnist():
    dataset = read_dataset(ImageFile(name="mnist"))
    assert (dataset.X.shape, dataset.n_classes) == ((5000, 28, 28, 1), 10)


@pytest.mark.real_data
@pytest.mark.skipif(not (DATA / "mnist").is_dir(), reason="needs the MNIST files")
def test_all_of_mnist_has_the_order_of_tensorflow_datasets():
    merged = read_dataset(ImageFile(name="mnist_full"), DATA.joinpath)
    # This is the checksum of the images of tensorflow-datasets 4.9.10, mnist:3.0.1, split="train+test".
    assert hashlib.sha256(merged.X).hexdigest() == "fc9611419d4488d09930153fc435ee97776068aeae5955e1c6faaf72b751253e"
    official = read_dataset(ImageFile(name="mnist_full", split="official"), DATA.joinpath)
    assert (official.X.shape, official.test_row_count) == ((70_000, 28, 28, 1), 10_000)


@pytest.mark.xdist_group("tensorflow")
@pytest.mark.slow
def test_a_set_of_tensorflow_datasets(tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    images = IMAGES[..., None].astype(np.uint8)
    labels = np.array([*LABELS[:-1], -1])
    examples = [(k, {"image": images[k], "label": labels[k]}) for k in range(10)]
    features = {"image": tfds.features.Image(shape=(4, 3, 1)), "label": tfds.features.ClassLabel(names=["cat", "dog"])}
    tfds.dataset_builders.store_as_tfds_dataset(
        "toy_images",
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": examples[:6], "test": examples[6:]},
        data_dir=tmp_path,
        download_config=tfds.download.DownloadConfig(try_download_gcs=False),
    )
    dataset = read_dataset(ImageFile(name="toy_images", positive=1), offline=True)
    found = {image.tobytes(): label for image, label in zip(dataset.X, dataset.y, strict=True)}
    assert found == {images[k].tobytes(): 2 * labels[k] - 1 for k in range(9)}
    assert dataset.messages[-1] == "Dropped 1 image with no label."
    official = read_dataset(ImageFile(name="toy_images", negative="Cat", split="official"), offline=True)
    assert {image.tobytes(): label for image, label in zip(official.X, official.y, strict=True)} == found
    assert {image.tobytes() for image in official.X[-official.test_row_count :]} == {
        row.tobytes() for row in images[6:9]
    }
    with pytest.raises(InputError, match="no class 'owl'; it has 'cat', 'dog'"):
        read_dataset(ImageFile(name="toy_images", negative="owl"), offline=True)

    monkeypatch.setattr(tfds.core.DatasetInfo, "supervised_keys", ("image", "label", "weight"))
    assert len(read_dataset(ImageFile(name="toy_images"), offline=True).y) == 9
    with pytest.raises(UnavailableError, match="downloads are off"):
        read_dataset(ImageFile(name="kmnist"), offline=True)
    for name, message in (
        ("kmnsit", "did you mean kmnist"),
        ("iris", "not a set of images"),
        ("kmnist:9.0.0", "no version or config"),
    ):
        with pytest.raises(InputError, match=message):
            read_dataset(ImageFile(name=name), offline=True)

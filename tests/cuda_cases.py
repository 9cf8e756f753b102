"""Comparisons of `device="cuda"` with the CPU, which run both on a GPU and in numba's CUDA simulator."""

import numpy as np

from interpolab import KernelClassifier, cntk, compute_kernel

# image shape, and the arguments of `cntk`
CONVOLUTIONAL_CASES = {
    "odd shape, three channels": ((5, 7, 3), {"depths": [4, 1, 4]}),
    "nngp with filter 5": ((6, 5, 2), {"depths": [2, 3], "filter_size": 5, "kind": "nngp"}),
    "every window": ((2, 3, 2), {"depths": [1, 2], "pooling": [1, 2, "all"]}),
    "pooled nngp, several rows of tiles": ((4, 2, 1), {"depths": [2], "pooling": 2, "kind": "nngp"}),
    "single row": ((1, 8, 5), {"depths": [6]}),
    "single column": ((5, 1, 2), {"depths": [2], "pooling": "all"}),
    "filter 1": ((2, 3, 2), {"depths": [3], "filter_size": 1}),
    "float64": ((4, 3, 1), {"depths": [3], "dtype": np.float64}),
}
OTHER_CASES = {
    "ntk with biases": {"kernel": "ntk", "depth": 4, "bias_std": 0.5},
    "nngp": {"kernel": "nngp"},
    "rbf": {"kernel": "rbf"},
    "laplace": {"kernel": "laplace", "bandwidth": 2.0},
}


def draw_images(shape, count=3):
    """Return images of both signs, of which one is blank and one has a blank first row."""
    images = np.random.default_rng(1).normal(0.3, 1, (count, *shape))
    images[1] = 0
    images[2, 0, :-1] = 0
    return images


def measure_relative_error(actual, expected):
    """Return the largest error of any matrix, relative to that matrix's largest entry."""
    assert actual.shape == expected.shape
    return np.max(np.abs(actual - expected).max(axis=(-2, -1)) / np.abs(expected).max(axis=(-2, -1)))


def measure_convolutional_error(name):
    shape, arguments = CONVOLUTIONAL_CASES[name]
    images = draw_images(shape)
    expected = cntk(images, None, channel_axis=-1, **arguments)
    symmetric = cntk(images, None, channel_axis=-1, device="cuda", **arguments)
    rectangular = cntk(images[:1], images[1:], channel_axis=-1, device="cuda", **arguments)
    return max(measure_relative_error(symmetric, expected), measure_relative_error(rectangular, expected[..., :1, 1:]))


def measure_other_error(name):
    points = draw_images((1, 4, 1), count=4).reshape(4, -1)
    actual = compute_kernel(points[:3], points, device="cuda", **OTHER_CASES[name])
    return measure_relative_error(actual, compute_kernel(points[:3], points, **OTHER_CASES[name]))


def measure_classifier_error(kernel, train_count, side):
    """Return the largest difference between the scores of classifiers on the two devices, for images of `side`."""
    X = np.random.default_rng(0).normal(size=(train_count + 3, side**2))
    y = X[:train_count, :3].argmax(axis=1)
    options = {"image_shape": (side, side), "depth": 1} if kernel == "cntk" else {}
    actual, expected = (
        KernelClassifier(kernel, device=device, **options).fit(X[:train_count], y).decision_function(X[train_count:])
        for device in ("cuda", "cpu")
    )
    return np.abs(actual - expected).max()

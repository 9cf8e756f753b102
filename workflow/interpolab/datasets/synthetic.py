"""Generated data: the Gaussian mixture and logistic models of Chen and El Alaoui."""

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.datasets.noise import draw_noisy_labels


def compute_row_count(alpha: float, d: int) -> int:
    """Return the positive number of rows n for which n / `d` is nearest to `alpha`."""
    return max(round(alpha * d), 1)


def draw_signed_rows(rng: np.random.Generator, model: str, n: int, d: int, snr: float) -> Array:
    """Draw `n` rows y_i x_i of `model` in `d` dimensions, with the signal along e_1. A larger `n` appends rows."""
    if model not in ("gmm", "logistic"):
        raise InputError(f"model must be gmm or logistic, not {model!r}")
    if not 0 < snr < np.inf:
        raise InputError(f"snr must be positive, not {snr}")
    feature_rng, label_rng = rng.spawn(2)
    rows = feature_rng.standard_normal((n, d))
    # Orthogonal to the signal, y x is standard normal for either value of y.
    if model == "gmm":
        rows[:, 0] += np.sqrt(snr)
    else:
        rows[:, 0] *= draw_noisy_labels(label_rng, rows[:, 0], "logistic", [snr**-0.5])[0]
    return rows

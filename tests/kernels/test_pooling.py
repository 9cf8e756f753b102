import numpy as np
import pytest

from interpolab import InputError, cntk
from interpolab.kernels.neural_tangents_backend import compute_cntk_with_neural_tangents

pytestmark = pytest.mark.xdist_group("tensorflow")  # One worker imports TensorFlow and compiles each variant.


def compute_reference_kernels(images, depths, size, sides):
    """Return each kind of kernel of the explicit network in float64, with shape (side, depth, image, image)."""
    stax = pytest.importorskip("neural_tangents").stax
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    layer = stax.serial(stax.Conv(1, (size, size), padding="SAME"), stax.Relu())[2]
    pools = [stax.GlobalAvgPool() if side == "all" else stax.AvgPool((side, side), (1, 1), "VALID") for side in sides]
    heads = [stax.serial(pool, stax.Flatten(), stax.Dense(1))[2] for pool in pools]
    apply_heads = jax.jit(lambda state: [head(state) for head in heads])
    states = [jax.jit(lambda x: layer(x, x, diagonal_spatial=False))(images)]
    apply_layer = jax.jit(layer)
    while len(states) < max(depths):
        states.append(apply_layer(states[-1]))
    outputs = [apply_heads(states[depth - 1]) for depth in depths]
    kernels = {kind: [[getattr(output, kind) for output in row] for row in outputs] for kind in ("ntk", "nngp")}
    return {kind: np.swapaxes(kernel, 0, 1) for kind, kernel in kernels.items()}


@pytest.mark.parametrize(("shape", "size", "depths"), [((7, 5, 5), 3, [40, 2]), ((3, 9, 2), 5, [1, 3])])
def test_every_window_agrees_with_neural_tangents(shape, size, depths, rng):
    images = rng.normal(0.3, 1, (5, *shape))
    images[1] = 0
    images[2, :, :4] = 0
    images[3, 1:] = images[4, :-1]  # so that some shift has angles of zero
    sides = ["all", *range(1, min(shape[:2]) + 1)]
    for kind, expected in compute_reference_kernels(images, depths, size, sides).items():
        np.testing.assert_allclose(
            cntk(images, None, depths, size, pooling=sides, kind=kind, channel_axis=-1), expected, rtol=1e-4
        )
        np.testing.assert_allclose(cntk(images, None, depths, size, kind=kind, channel_axis=-1), expected[1], rtol=1e-4)


@pytest.mark.parametrize(("pooling", "kind"), [("all", "ntk"), ([1, 3], "nngp")])
def test_the_neural_tangents_backend_takes_the_same_arguments(pooling, kind, rng):
    pytest.importorskip("neural_tangents")
    images = rng.normal(0.3, 1, (5, 4, 5, 2))
    options = {"normalised": True, "pooling": pooling, "kind": kind}
    expected = compute_cntk_with_neural_tangents(images, images[:2], [2, 1], tile=3, **options)
    np.testing.assert_allclose(cntk(images, images[:2], [2, 1], **options), expected, rtol=1e-4, strict=True)


def test_global_pooling_is_invariant_to_translation(rng):
    images = np.zeros((2, 28, 28, 1))
    images[0, 4:9, 5:10] = images[1, 18:23, 15:20] = rng.normal(size=(5, 5, 1))
    flat, pooled = cntk(images, None, [3], pooling=[1, "all"])[:, 0]
    assert abs(flat[0, 1]) < 1e-12
    np.testing.assert_allclose(pooled, pooled[0, 0], rtol=1e-5)


def test_other_windows_tiles_and_threads_give_bitwise_equal_results(rng):
    images = rng.normal(size=(70, 6, 7, 2))
    full_matrix = cntk(images, None, [1, 4], threads=1, pooling=[2, "all", 4])
    np.testing.assert_array_equal(full_matrix, full_matrix.swapaxes(2, 3))
    np.testing.assert_array_equal(cntk(images[9:], images[:9], [4], threads=2, pooling=4), full_matrix[2, 1:, 9:, :9])
    assert np.linalg.eigvalsh(full_matrix).min() > 0


@pytest.mark.parametrize("pooling", [0, 5, 2.5, "max", "2", None, True, [], [2, 5], [[2]]])
def test_an_invalid_window_is_named(pooling):
    with pytest.raises(InputError, match="pooling must be 'all' or an integer from 1 to 4"):
        cntk(np.ones((2, 4, 6, 1)), None, [1], pooling=pooling)


def test_an_invalid_kind_is_named():
    with pytest.raises(InputError, match="kind must be"):
        cntk(np.ones((2, 4, 6, 1)), None, [1], kind="cnngp")

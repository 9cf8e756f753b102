"""The division of a convolutional kernel matrix into blocks, which CPU threads compute."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from interpolab.common.arrays import Array
from interpolab.kernels.convolution_geometry import ConvolutionTask
from interpolab.kernels.cpu_layout import Layout, build_layout, build_pooling_layout
from interpolab.kernels.cpu_recursion import Block, fill_block

_BLOCK_BYTES = 2**22  # The memory for the tiles that one thread holds.
_BLOCK_ROW_COUNT = 128
_MIN_BLOCK_TILE_COUNT = 8
_MIN_PARALLEL_WORK = 10**6  # pairs * pixels * planes * shifts


def _split_into_blocks(
    task: ConvolutionTask, layout: Layout, plane_count: int, shift_count: int, thread_count: int
) -> list[Block]:
    """Return blocks that cover the kernel matrix of `task`, or its lower triangle if it is symmetric."""
    row_count, column_count = map(len, task.images)
    height = min(-(-row_count // thread_count), -(-_BLOCK_ROW_COUNT // shift_count))
    width = layout.lane_count * max(_BLOCK_BYTES // (plane_count * layout.gains.nbytes), _MIN_BLOCK_TILE_COUNT)
    blocks = [
        Block(top, min(top + height, row_count), left, min(left + width, column_count))
        for top in reversed(range(0, row_count, height))  # The long rows of a triangle start first.
        for left in range(0, column_count, width)
    ]
    return [block for block in blocks if not task.is_symmetric or block.left < block.bottom]


def compute_on_cpu(task: ConvolutionTask, thread_count: int) -> Array:
    """Return the kernels of `task` with shape (window, depth, left image, right image), on `thread_count` threads."""
    left, right = task.images
    _, height, width, channel_count = left.shape
    is_pooled = task.windows != [(1, 1)]
    layout = build_layout(len(right), height, width, channel_count, task.filter_size, is_pooled)
    pooling = build_pooling_layout(layout, height, width, task.windows) if is_pooled else None
    scales = task.scales / float(layout.gains[0])  # The recursion masks the padding by multiplying with the gain.
    result = np.empty((len(task.windows), len(task.depths), len(left), len(right)))

    def compute_block(block: Block) -> None:
        fill_block(
            task.images, task.norms, task.depths, scales, task.is_symmetric, layout, pooling, task.series, result, block
        )

    plane_count = channel_count + int(task.depths.max())
    shift_count = 1 if pooling is None else 2 * len(pooling.offsets) - 1
    if len(left) * len(right) * height * width * plane_count * shift_count < _MIN_PARALLEL_WORK:
        thread_count = 1
    blocks = _split_into_blocks(task, layout, plane_count, shift_count, thread_count)
    if thread_count == 1:
        list(map(compute_block, blocks))
    else:
        with ThreadPoolExecutor(thread_count) as executor:
            list(executor.map(compute_block, blocks))
    return result

"""The position of the channel axis in an array of images."""

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError

_MAX_COLOR_CHANNELS = 4


def move_channels_last(images: Array, channel_axis: int | None, name: str) -> Array:
    """Return a view of the four-dimensional `images` with shape (count, height, width, channels).

    `channel_axis=None` means the last axis. It is an error for a shape that suggests channels first: one whose axis 1
    is as short as a color axis while the last axis is not, or one whose last two axes form the only square.
    `name` identifies the array in error messages.
    """
    if channel_axis is None:
        _, first, middle, last = images.shape
        if first <= _MAX_COLOR_CHANNELS < last or first != middle == last:
            raise InputError(
                f"{name} has the ambiguous shape {images.shape}: set channel_axis to 1 for "
                "(count, channels, height, width), or to -1 for (count, height, width, channels)"
            )
        return images
    if isinstance(channel_axis, bool) or channel_axis not in (1, 3, -3, -1):
        raise InputError(f"channel_axis must be 1 (channels first) or -1 (channels last), not {channel_axis!r}")
    return np.moveaxis(images, int(channel_axis), -1)

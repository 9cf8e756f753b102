"""The assignment of one host's GPUs to the jobs that request one."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from interpolab.common.files import compute_hash
from interpolab.common.locations import STATE_DIRECTORY

_VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"


def expose_local_gpus() -> int:
    """List this host's GPUs in CUDA_VISIBLE_DEVICES and return their number. Raise InputError if there is none."""
    from interpolab.kernels.devices import get_array_module

    device_count = get_array_module("cuda").cuda.runtime.getDeviceCount()
    os.environ.setdefault(_VISIBLE_DEVICES_VARIABLE, ",".join(map(str, range(device_count))))
    return device_count


@contextmanager
def reserve_gpu(output_directory: Path) -> Iterator[None]:
    """Restrict CUDA_VISIBLE_DEVICES to one GPU that no other job in `output_directory` has reserved.

    If all are reserved, this waits for the first. It does nothing if one GPU is visible, as in a SLURM job.
    """
    devices = os.environ.get(_VISIBLE_DEVICES_VARIABLE, "").split(",")
    with ExitStack() as stack:
        if len(devices) > 1:
            lock_directory = output_directory / STATE_DIRECTORY / "gpus"
            lock_directory.mkdir(parents=True, exist_ok=True)
            attempts = [(device, fcntl.LOCK_EX | fcntl.LOCK_NB) for device in devices]
            for device, lock_mode in [*attempts, (devices[0], fcntl.LOCK_EX)]:
                lock_file = stack.enter_context((lock_directory / compute_hash(socket.gethostname(), device)).open("w"))
                try:
                    fcntl.flock(lock_file, lock_mode)
                except BlockingIOError:
                    continue
                os.environ[_VISIBLE_DEVICES_VARIABLE] = device
                break
        yield

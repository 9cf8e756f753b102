"""Environment variables for the caches, thread pools and memory allocator of a job's process."""

import gc
import os
import socket
from pathlib import Path

from interpolab.common.locations import STATE_DIRECTORY

# Snakemake sets only the variables of BLAS and OpenMP.
_THREAD_VARIABLES = (
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "NPROC",
)
# By default glibc unmaps a fit's arrays and faults them in again page by page, which takes 10% of an lp path's time.
_ALLOCATOR_VARIABLES = {"MALLOC_TRIM_THRESHOLD_": str(2**27), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_GC_THRESHOLD = 50_000  # Object allocations between garbage collections.


def raise_gc_threshold() -> None:
    """Collect garbage less often. At the default threshold it takes a quarter of the time of imports and plotting."""
    gc.set_threshold(_GC_THRESHOLD)


def get_allocator_settings() -> dict[str, str]:
    """Return the glibc allocator variables for child processes. Values that the user has set take precedence."""
    return {name: os.environ.get(name, value) for name, value in _ALLOCATOR_VARIABLES.items()}


def get_cache_directory(output_directory: Path) -> Path:
    return output_directory.absolute() / STATE_DIRECTORY / "cache"


def get_cache_variables(output_directory: Path) -> dict[str, str]:
    """Return variables that put the numba and matplotlib caches in `output_directory`, unless the user has set them.

    The numba cache gets a subdirectory per host, because it is not safe to share between hosts.
    """
    cache_directory = get_cache_directory(output_directory)
    numba_directory = Path(os.environ.get("NUMBA_CACHE_DIR", cache_directory / "numba"))
    host = socket.gethostname()
    return {
        "NUMBA_CACHE_DIR": str(numba_directory if numba_directory.name == host else numba_directory / host),
        "MPLCONFIGDIR": os.environ.get("MPLCONFIGDIR", str(cache_directory / "matplotlib")),
    }


def get_thread_variables(thread_count: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES, str(thread_count))

"""Control of scipy's BLAS thread pool.

numpy and scipy each bundle a copy of OpenBLAS. When calls alternate between them, the idle threads of one pool
busy-wait and slow down the other, by up to ten times on several cores.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

import scipy.linalg  # noqa: F401  (loads the library whose thread pool is looked up below)
from threadpoolctl import LibController, ThreadpoolController

_LOCK = Lock()
_saved_thread_counts: list[list[int]] = []  # A stack with one entry per active context: the thread count of each pool.


@cache
def _get_scipy_pools() -> list[LibController]:
    return [pool for pool in ThreadpoolController().lib_controllers if "scipy.libs" in pool.filepath]


@contextmanager
def limit_scipy_threads() -> Iterator[None]:
    """Limit scipy's BLAS to one thread, which leaves the cores to numpy's large matrix products.

    Thread pools are process-wide, so the last context to exit, in any thread, restores what the first one saved.
    """
    with _LOCK:
        _saved_thread_counts.append([pool.num_threads for pool in _get_scipy_pools()])
        for pool in _get_scipy_pools():
            pool.set_num_threads(1)
    try:
        yield
    finally:
        with _LOCK:
            for pool, thread_count in zip(_get_scipy_pools(), _saved_thread_counts.pop(), strict=True):
                pool.set_num_threads(thread_count)

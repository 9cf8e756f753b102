"""An exclusive lock on an output directory. Unlike Snakemake's lock, it is released when its process is killed."""

import errno
import fcntl
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from interpolab.common.errors import InputError
from interpolab.common.locations import STATE_DIRECTORY

LOCK_FILE = STATE_DIRECTORY / "lock"
STALE_LOCK_TIMEOUT_SECONDS = 60  # Another host's lock expires after this long without a heartbeat.
_HEARTBEAT_INTERVAL_SECONDS = 5
_GITIGNORE = "# Files that interpolab can regenerate.\n/.snakemake/\n/results/\n.*.partial\n"


def _acquire_flock(lock_file: IO[str], output_directory: Path) -> bool:
    """Lock `lock_file`, and return False if its file system does not support locks."""
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"another run is using {output_directory}; wait for it, or choose another --outdir") from None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        return False
    return True


def _is_lock_expired(output_directory: Path) -> bool:
    """Compare the last heartbeat in `output_directory` with the file server's clock, which all hosts share."""
    clock_file = output_directory / STATE_DIRECTORY / "clock"
    clock_file.touch()
    return clock_file.stat().st_mtime - (output_directory / LOCK_FILE).stat().st_mtime >= STALE_LOCK_TIMEOUT_SECONDS


def _send_heartbeats(lock_path: Path, released: threading.Event) -> None:
    while not released.wait(_HEARTBEAT_INTERVAL_SECONDS):
        with suppress(OSError):
            os.utime(lock_path)


@contextmanager
def lock_directory(output_directory: Path) -> Iterator[None]:
    """Lock `output_directory` until the block or the process ends, and give a new directory a .gitignore.

    On some file systems `flock` excludes only processes of the same host. The lock file therefore also holds the
    host name, and its modification time is a heartbeat.
    """
    output_directory = output_directory.absolute()
    is_new = not (output_directory / STATE_DIRECTORY.parent).exists()
    (output_directory / STATE_DIRECTORY).mkdir(parents=True, exist_ok=True)
    if is_new and not os.path.lexists(output_directory / ".gitignore"):
        (output_directory / ".gitignore").write_text(_GITIGNORE)
    with (output_directory / LOCK_FILE).open("a+") as lock_file:
        has_flock = _acquire_flock(lock_file, output_directory)
        lock_file.seek(0)
        owner = lock_file.read()
        host = socket.gethostname()
        if owner and not (owner == host and has_flock) and not _is_lock_expired(output_directory):
            raise InputError(
                f"another run, on {owner}, is using {output_directory}; "
                f"wait for it, or for {STALE_LOCK_TIMEOUT_SECONDS} s if it was killed"
            )
        lock_file.truncate(0)
        print(host, end="", file=lock_file, flush=True)
        os.fsync(lock_file)
        released = threading.Event()
        threading.Thread(target=_send_heartbeats, args=(output_directory / LOCK_FILE, released), daemon=True).start()
        try:
            yield
        finally:
            released.set()
            lock_file.truncate(0)

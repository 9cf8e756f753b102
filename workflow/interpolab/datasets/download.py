"""Public files, which are found on disk or downloaded, and always verified against a checksum."""

import time
from dataclasses import dataclass
from pathlib import Path

from interpolab.common.errors import InputError, UnavailableError
from interpolab.common.files import compute_file_sha256, write_atomically

_RETRY_COUNT = 3
_RETRY_BACKOFF_SECONDS = 0.5
_RETRIED_STATUSES = (429, 500, 502, 503, 504)
_READ_BYTES = 2**16


def verify_checksum(path: Path, expected: str, origin: object) -> None:
    """Raise InputError, which names `origin`, unless the SHA-256 of the file at `path` is `expected`."""
    if (actual := compute_file_sha256(path)) != expected:
        raise InputError(f"{origin} has the wrong checksum: sha256 {actual}, expected {expected}")


@dataclass(frozen=True)
class PublicFile:
    """A file at `url`. It is looked up in `search_paths` in order, and downloaded to the last of them."""

    url: str
    sha256: str
    search_paths: tuple[Path, ...]

    def find_on_disk(self) -> Path | None:
        """Return the first of `search_paths` that exists, after verifying its checksum, or None."""
        path = next((path for path in self.search_paths if path.is_file()), None)
        if path is not None:
            verify_checksum(path, self.sha256, path)
        return path

    @property
    def _manual_instructions(self) -> str:
        return f"Get {self.url} and save it as {self.search_paths[0]}"

    @property
    def offline_message(self) -> str:
        return f"{self.search_paths[0].name} is not on disk and downloads are off. {self._manual_instructions}"

    def retrieve(self, offline: bool, timeout: float) -> Path:
        """Return the path of the file. Unless `offline` is true, download it if needed, within `timeout` seconds."""
        if path := self.find_on_disk():
            return path
        if offline:
            raise UnavailableError(self.offline_message)
        from urllib3.exceptions import HTTPError

        deadline = time.monotonic() + timeout
        with write_atomically(self.search_paths[-1]) as temp_path:
            try:
                self._download_to(temp_path, timeout, deadline)
            except (OSError, HTTPError) as error:  # The exceptions of requests derive from OSError.
                is_timeout = time.monotonic() >= deadline
                reason = f"it exceeded download_timeout={timeout:g} seconds" if is_timeout else error
                raise UnavailableError(f"the download failed ({reason}). {self._manual_instructions}") from error
            verify_checksum(temp_path, self.sha256, self.url)
        return self.search_paths[-1]

    def _download_to(self, target: Path, timeout: float, deadline: float) -> None:
        """Write the response to `target`, retrying on server errors. Raise OSError if it may be incomplete."""
        import requests
        from urllib3 import Retry

        retry = Retry(
            total=_RETRY_COUNT,
            connect=0,
            read=0,
            status_forcelist=_RETRIED_STATUSES,
            backoff_factor=_RETRY_BACKOFF_SECONDS,
            respect_retry_after_header=False,
            raise_on_status=False,
        )
        with requests.Session() as session, target.open("wb") as stream:
            for scheme in ("http://", "https://"):
                session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
            # The checksum is that of the file as stored, so the transfer must not be compressed.
            with session.get(
                self.url, headers={"Accept-Encoding": "identity"}, stream=True, timeout=timeout
            ) as response:
                response.raise_for_status()
                while data := response.raw.read1(_READ_BYTES):
                    stream.write(data)
                    if time.monotonic() > deadline:
                        raise TimeoutError
        byte_count = target.stat().st_size
        # urllib3 detects truncation only if the response declares its length or is chunked.
        is_delimited = "Content-Length" in response.headers or "Transfer-Encoding" in response.headers
        if (byte_count == 0 or not is_delimited) and compute_file_sha256(target) != self.sha256:
            raise ConnectionError(f"the response ended after {byte_count:,} bytes, which do not match `sha256`")

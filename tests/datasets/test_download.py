"""Downloads from a loopback server."""

import gzip
import hashlib
import time

import pytest

from interpolab import InputError
from interpolab.common.errors import UnavailableError
from interpolab.datasets import download
from support import send_response, serve_http

CONTENT = gzip.compress(b"some data", mtime=0)


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(download, "_RETRY_BACKOFF_SECONDS", 0)


def make_public_file(url, directory):
    search_paths = (directory / "given" / "file", directory / "data" / "file")
    return download.PublicFile(url, hashlib.sha256(CONTENT).hexdigest(), search_paths)


def send_without_length(handler, content, **headers):
    handler.send_response(200)
    for name, value in headers.items():
        handler.send_header(name.replace("_", "-"), value)
    handler.end_headers()
    handler.wfile.write(content)


def test_a_download_is_stored_as_served_and_reused(tmp_path):
    with serve_http(lambda handler: send_without_length(handler, CONTENT, Content_Encoding="gzip")) as url:
        with pytest.raises(UnavailableError, match="downloads are off"):
            make_public_file(url, tmp_path).retrieve(offline=True, timeout=5)
        path = make_public_file(url, tmp_path).retrieve(offline=False, timeout=5)
    assert path.read_bytes() == CONTENT
    assert make_public_file(url, tmp_path).retrieve(offline=True, timeout=5) == path


def test_a_non_ascii_url_is_encoded_and_a_503_is_retried(tmp_path):
    requested_paths = []

    def fail_twice(handler):
        requested_paths.append(handler.path)
        return handler.send_error(503) if len(requested_paths) < 3 else send_response(handler, CONTENT)

    with serve_http(fail_twice) as url:
        assert make_public_file(f"{url}/é 1", tmp_path).retrieve(offline=False, timeout=5).read_bytes() == CONTENT
    assert requested_paths == ["/file/%C3%A9%201"] * 3


@pytest.mark.parametrize(
    ("respond", "error", "message"),
    [
        (lambda handler: send_response(handler, b"other data"), InputError, "wrong checksum"),
        (lambda handler: handler.send_error(404), UnavailableError, "404.*save it as"),
        (lambda handler: handler.send_error(503), UnavailableError, "503"),
        (lambda handler: send_response(handler, CONTENT[:3], len(CONTENT)), UnavailableError, "3 bytes read"),
        (lambda handler: send_without_length(handler, CONTENT[:3]), UnavailableError, "ended after 3 bytes"),
        (lambda handler: send_response(handler, b""), UnavailableError, "ended after 0 bytes"),
    ],
)
def test_a_failed_download_leaves_no_file(respond, error, message, tmp_path):
    with serve_http(respond) as url, pytest.raises(error, match=message):
        make_public_file(url, tmp_path).retrieve(offline=False, timeout=5)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_timeout_names_its_setting(tmp_path):
    with (
        serve_http(lambda handler: time.sleep(0.5)) as url,
        pytest.raises(UnavailableError, match=r"download_timeout=0\.1"),
    ):
        make_public_file(url, tmp_path).retrieve(offline=False, timeout=0.1)

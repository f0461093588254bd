import hashlib
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

from workbench.data import download, load_questions
from workbench.data.download import Pinned, fetch
from workbench.errors import InputError

CONTENT = b"the pinned bytes"
FILE = Pinned("set/v0/file.json", "file.json", hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UAS_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """The file that a loopback server offers."""
    (tmp_path / "file.json").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield tmp_path / "file.json"
        server.shutdown()


def test_a_file_is_downloaded_once(upstream, cache):
    assert fetch(FILE).read_bytes() == CONTENT
    upstream.unlink()
    assert fetch(FILE) == cache / "set/v0/file.json"


def test_a_download_with_the_wrong_checksum_is_not_kept(upstream, cache):
    upstream.write_bytes(b"other bytes")
    with pytest.raises(InputError, match="wrong checksum"):
        fetch(FILE)
    assert not any((cache / "set/v0").iterdir())


def test_a_cached_file_with_the_wrong_checksum_is_neither_used_nor_replaced(upstream):
    path = fetch(FILE)
    path.write_bytes(b"my edits")
    with pytest.raises(InputError, match=r"file\.json has the wrong checksum"):
        fetch(FILE)
    assert path.read_bytes() == b"my edits"


def test_a_file_that_has_gone_upstream_is_reported(upstream):
    upstream.unlink()
    with pytest.raises(InputError, match=r"download failed \(HTTPError\)"):
        fetch(FILE)


def test_a_read_only_cache_serves_what_it_has_and_explains_what_it_lacks(upstream, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError

    path = fetch(FILE)
    # File modes wouldn't stop a test that runs as root.
    monkeypatch.setattr(pooch, "retrieve", refuse)
    assert fetch(FILE) == path
    path.unlink()
    with pytest.raises(InputError, match="can't be written; set UAS_DATA"):
        fetch(FILE)


@pytest.mark.parametrize("hangs", [False, True])
def test_without_a_network_the_error_says_which_file_to_put_where(cache, monkeypatch, hangs):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if hangs:
            silent.listen()
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(InputError) as refusal:
            load_questions("creak")
    assert str(refusal.value).endswith(f"/data/creak/dev.json and save it as {cache / 'creak/dev.json'}")


def test_without_uas_data_the_cache_is_the_users_own(monkeypatch):
    monkeypatch.delenv("UAS_DATA")
    assert download.cache_folder() == pooch.os_cache("uas-workbench")

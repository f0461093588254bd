"""The cache of benchmark files, each pinned by its upstream commit and its SHA-256."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from workbench.errors import InputError

HOST = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Pinned:
    """A file's path in the cache, its `owner/repository/commit/path` upstream, and its checksum."""

    cached: str
    upstream: str
    sha256: str

    @property
    def url(self) -> str:
        return f"{HOST}/{self.upstream}"


def cache_folder() -> Path:
    if named := os.environ.get("UAS_DATA"):
        return Path(named).expanduser()
    import pooch

    return Path(pooch.os_cache("uas-workbench"))


def fetch(file: Pinned) -> Path:
    """The file's path in the cache, downloading it if it isn't there. Nothing else is ever written."""
    path = cache_folder() / file.cached
    # pooch would replace a file that fails its checksum, and that file may be the user's own work.
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        _download(file, path)
        return path
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}") from error
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise InputError(f"{path} has the wrong checksum; move it away, or replace it with {file.url}")
    return path


def _download(file: Pinned, path: Path) -> None:
    import pooch
    from requests import RequestException

    remedy = f"download {file.url} and save it as {path}"
    try:
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
        pooch.retrieve(file.url, f"sha256:{file.sha256}", path.name, path.parent, downloader=downloader)
    except RequestException as error:
        raise InputError(f"the download failed ({type(error).__name__}); {remedy}") from error
    except ValueError as error:
        raise InputError(f"the download has the wrong checksum and was discarded; {remedy}") from error
    except OSError as error:
        raise InputError(f"the cache can't be written; set UAS_DATA to another folder, or {remedy}") from error

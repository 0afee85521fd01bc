"""Fetches a study's code from the operator, and unpacks it into the trainer's working folder.

Code is a tar file, compressed with zstd. Its digest is the SHA-256 of the tar file, so it does not depend on zstd.
"""

import hashlib
import shutil
import sys
import tarfile
import tempfile
import time
from compression import zstd
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from tunefork_sidecar.pod import TOKEN_HEADER

# What the files may hold together. Their tar file also has a header for each, and may be twice as long.
MAX_BYTES = 100 * 10**6
RETRY_SECONDS, TIMEOUT_SECONDS = 1, 30


def digest_of(packed: IO[bytes]) -> str:
    """Raises ValueError if this is not zstd, or if it unpacks to more than any code does."""
    digest = hashlib.sha256()
    try:
        with zstd.open(packed) as content:
            while data := content.read(2**20):
                digest.update(data)
                if content.tell() > 2 * MAX_BYTES:
                    raise ValueError(f"the code is over the limit of {MAX_BYTES // 10**6} MB")
    except (zstd.ZstdError, EOFError) as error:
        raise ValueError(f"the code is damaged ({error})") from None
    return digest.hexdigest()


def unpack(packed: IO[bytes], folder: Path) -> None:
    with tarfile.open(fileobj=packed, mode="r|zst") as tar:
        tar.extractall(folder, filter=_for_any_user)


def _for_any_user(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    """The trainer may be another user, and may write in its working folder. The files get the present time."""
    mode = 0o777 if member.isdir() or member.mode & 0o100 else 0o666
    return tarfile.data_filter(member, folder).replace(mode=mode, mtime=None)  # type: ignore[arg-type]


def fetch(home: Path, url: str, token: str) -> bool:
    """Tries until the code is there. Returns False if the Pod was told to stop first. `url` ends with the digest."""
    marker, problem = home / "code-fetched", ""
    # After a restart, the trainer may already be working in the folder.
    while not marker.exists():
        if (home / "run" / "terminated").exists():
            return False
        try:
            with tempfile.TemporaryFile(dir=home) as packed:
                _download(url, token, packed)
                unpack(packed, home / "code")
            marker.touch()
        except (OSError, ValueError, HTTPException, tarfile.TarError) as error:
            if str(error) != problem:
                problem = str(error)
                sys.stderr.write(f"cannot fetch the study's code from {url}, and will retry: {problem}\n")
            time.sleep(RETRY_SECONDS)
    return True


def _download(url: str, token: str, file: IO[bytes]) -> None:
    address = urlsplit(url)
    with closing(HTTPConnection(address.netloc, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("GET", address.path, headers={TOKEN_HEADER: token})
        with connection.getresponse() as response:
            if response.status != 200:
                raise ConnectionError(f"{response.status}: {response.read(300).decode(errors='replace')}")
            shutil.copyfileobj(response, file)
    file.seek(0)
    if digest_of(file) != url.rpartition("/")[2]:
        raise ValueError("the code is damaged: it does not match its digest")
    file.seek(0)

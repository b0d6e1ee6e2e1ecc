"""The embedded mode's folder: the SQLite file and the generated key."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from platformdirs import user_data_path


def data_dir() -> Path:
    folder = Path(os.environ.get("EVALHUB_DATA_DIR") or user_data_path("evalhub", appauthor=False))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder.resolve()


def new_key() -> str:
    return secrets.token_urlsafe(48)


def folder_keys() -> list[str]:
    """The key in use, and after it the one before, if a rotation was cut short."""
    path = data_dir() / "secret.key"
    if not path.exists():
        # Linked into place whole, so that two first starts agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(new_key())
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().split()


def write_keys(keys: list[str]) -> None:
    with replacing(data_dir() / "secret.key") as draft:
        draft.write("\n".join(keys).encode())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file for its owner's eyes, which takes the place of `path` only once it is whole and on the disk."""
    handle, name = tempfile.mkstemp(".partial", f"{path.name[:100]}.", path.parent)
    try:
        with os.fdopen(handle, "wb") as draft:
            yield draft
            draft.flush()
            os.fsync(handle)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)

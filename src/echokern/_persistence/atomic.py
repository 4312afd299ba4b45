"""Write a file whole or not at all, and one writer at a time."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock


def locked(path: Path) -> FileLock:
    """A lock for reading a file and replacing it. The system frees it if the process dies."""
    target = path.resolve()
    return FileLock(target.with_name(f".{target.name}.lock"))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    given = Path(path)
    if given.is_dir():
        raise IsADirectoryError(f"{given} is a folder, not a file.")
    if given.exists() and not given.is_file():  # a pipe or a device has no contents to protect
        yield given
        return
    target = given.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {given}: the folder {given.parent} does not exist.")
    scratch = target.with_name(f".{secrets.token_hex(6)}.{given.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)

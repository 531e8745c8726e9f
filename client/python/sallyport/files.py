"""Files on their way into a sandbox and out of it."""

from __future__ import annotations

import contextlib
import os
import secrets
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Union

from .locations import StrPath

FileSource = Union[bytes, str, "os.PathLike[str]"]

_FILE_MAX_BYTES = 32 << 20  # no message is longer


class File(bytes):
    """A file's bytes and its executable bit. Files from one result can be given to the next run as they are."""

    executable: bool

    def __new__(cls, data: bytes = b"", executable: bool = False) -> File:
        file = super().__new__(cls, data)
        file.executable = executable
        return file


def load(name: str, source: FileSource) -> File:
    """Bytes and text are the contents. A path names a file to copy."""
    if isinstance(source, File):
        return source
    if isinstance(source, (bytes, bytearray, memoryview)):
        return File(source)
    if isinstance(source, str):
        return File(source.encode())
    if not isinstance(source, os.PathLike):
        raise TypeError(f"files[{name!r}]: must be bytes, text or a Path, not {type(source).__name__}")
    info = os.stat(source)
    if not stat.S_ISREG(info.st_mode) or info.st_size > _FILE_MAX_BYTES:
        raise ValueError(f"files[{name!r}]: {source} is not a regular file that fits in a request; mount it instead")
    return File(Path(source).read_bytes(), bool(info.st_mode & 0o111))


def _write_new(folder: int, name: str, file: File, overwrite: bool) -> None:
    """Always a new inode, renamed into place if need be, so that no link of either kind is written through."""
    created = f".sallyport-{secrets.token_hex(8)}" if overwrite else name
    mode = 0o777 if file.executable else 0o666
    descriptor = os.open(created, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
    try:
        with open(descriptor, "wb") as output:
            output.write(file)
        if overwrite:
            os.rename(created, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        os.unlink(created, dir_fd=folder)
        raise


def _save_one(top: StrPath, name: str, file: File, overwrite: bool) -> None:
    *parents, last = name.split("/")
    with contextlib.ExitStack() as opened:
        folder = os.open(top, os.O_PATH | os.O_DIRECTORY)
        opened.callback(os.close, folder)
        for parent in parents:
            with contextlib.suppress(FileExistsError):
                os.mkdir(parent, dir_fd=folder)
            folder = os.open(parent, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            opened.callback(os.close, folder)
        _write_new(folder, last, file, overwrite)


def save(files: Mapping[str, File], folder: StrPath, *, overwrite: bool = False) -> list[Path]:
    """Writes beneath `folder` and nowhere else, following no link below it. Returns the paths written."""
    for name in files:
        if "\0" in name or {"", ".", ".."} & set(name.split("/")):
            raise ValueError(f"{name!r} is not a name beneath the folder")
    os.makedirs(folder, exist_ok=True)
    for name, file in files.items():
        try:
            _save_one(folder, name, file, overwrite)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(Path(folder, name))) from None
    return [Path(folder, name) for name in files]

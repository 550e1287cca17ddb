"""Reading and writing in a folder that untrusted commands have filled. No link is ever followed."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


@contextlib.contextmanager
def _parent_of(folder: Path, name: str, *, create: bool) -> Iterator[tuple[int, str]]:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise PermissionError(errno.EACCES, "Not a file in the working folder", name)
    with contextlib.ExitStack() as opened:
        parent = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, parent)
        for part in path.parts[:-1]:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=parent)
            parent = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            opened.callback(os.close, parent)
        yield parent, path.name


def read_inside(folder: Path, name: str, limit: int) -> bytes:
    with _parent_of(folder, name, create=False) as (parent, last):
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        descriptor = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", name)
        if found.st_size > limit:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), name)
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read()
    finally:
        os.close(descriptor)


def write_inside(folder: Path, name: str, data: bytes) -> None:
    """Replaces whatever file, link or pipe has the name."""
    with _parent_of(folder, name, create=True) as (parent, last):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(last, dir_fd=parent)
        with os.fdopen(os.open(last, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent), "wb") as file:
            file.write(data)

"""Writes that replace a file completely or not at all."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of ``path`` only if the block ends without an error.

    The bytes go to a hidden sibling, which is flushed to disk and then renamed, so a full disk or a kill
    leaves the old file whole. An old file's permissions are kept, and a symbolic link is followed.
    A pipe or a device cannot be replaced and is written directly.
    """
    given = Path(path).expanduser()
    try:
        old_mode = given.stat().st_mode
    except FileNotFoundError:
        old_mode = None
    if old_mode is not None and not stat.S_ISREG(old_mode):
        with open(given, "wb") as device:
            yield device
        return
    if old_mode is not None and not os.access(given, os.W_OK):  # A rename would ignore the protection.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(given))

    target = given.resolve()
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    # The draft is never more readable than the file that it replaces.
    mode = 0o666 if old_mode is None else stat.S_IMODE(old_mode)
    try:
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old_mode is not None:
            draft.chmod(mode)  # The umask may have cleared some bits.
        os.replace(draft, target)
    except OSError as error:
        if error.errno is not None and error.filename in (None, draft, str(draft)):
            raise OSError(error.errno, os.strerror(error.errno), str(given)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)

"""Opening files so that errors name them, and so that a failed write loses nothing."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from slidewin.core.errors import SlidewinError


class RunError(SlidewinError):
    """What no input is to blame for, such as a full disk, so there is no point in going on to the next."""


@contextmanager
def reading(path: Path, what: str) -> Iterator[BinaryIO]:
    """Open a file that should hold `what`. Errors inside the block come out with its name."""
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise SlidewinError("the file is empty")
            yield file
    except (OSError, SlidewinError) as error:
        raise SlidewinError(f"cannot read {path} as {what}: {_reason(error)}") from error


def read_at_most(file: BinaryIO, limit: int) -> bytes:
    """A file's content. One that is too large is refused unread, unless it is a pipe."""
    size = os.fstat(file.fileno()).st_size
    if size > limit or len(data := file.read((size or limit) + 1)) > limit:
        raise SlidewinError(f"it is larger than the limit of {limit >> 20} MB")
    return data


def read_text(path: Path, what: str, limit: int) -> str:
    """A UTF-8 file of at most `limit` bytes that should hold `what`."""
    with reading(path, what) as file:
        data = read_at_most(file, limit)
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise SlidewinError("it is not UTF-8 text; save it as UTF-8") from error


@contextmanager
def replacing(path: Path, sole_writer: bool = False) -> Iterator[Path]:
    """Give a temporary path to write. It becomes `path` if the block ends well, and is removed if not.

    A `sole_writer` always gets the same one, and so clears away what a killed run left.
    """
    target = path.resolve()
    token = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12] if sole_writer else secrets.token_hex(6)
    partial = target.with_name(f".slidewin-{token}.part")
    try:
        if target.is_dir():
            raise RunError(f"cannot write {path}: it is a folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        partial.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, partial)
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"cannot write {path}: {_reason(error)}") from error


@contextmanager
def writing_text(path: Path, sole_writer: bool = False) -> Iterator[TextIO]:
    """`replacing` for UTF-8 text, which is on the disk before it gets its name."""
    with (
        replacing(path, sole_writer) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        yield file
        file.flush()
        os.fsync(file.fileno())


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Changes when a file does. None if there is none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)

"""Opening files so that errors name them, and so that a failed write loses nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from slidewin.core.errors import SlidewinError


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


def read_text(path: Path, what: str, limit: int) -> str:
    """A UTF-8 file of at most `limit` bytes that should hold `what`."""
    with reading(path, what) as file:
        data = file.read(min(os.fstat(file.fileno()).st_size or limit, limit) + 1)
        if len(data) > limit:
            raise SlidewinError(f"it is larger than the limit of {limit >> 20} MB")
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise SlidewinError("it is not UTF-8 text; save it as UTF-8") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path to write. It becomes `path` if the block ends well, and is removed if not."""
    target = path.resolve()
    partial = target.with_name(f".slidewin-{secrets.token_hex(6)}.part")
    try:
        if target.is_dir():
            raise SlidewinError(f"cannot write {path}: it is a folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, partial)
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SlidewinError(f"cannot write {path}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)

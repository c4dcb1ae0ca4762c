"""Versioned `.npz` files of arrays and a JSON header. Nothing in them is pickled."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError
from slidewin.io.files import reading, replacing

Arrays = dict[str, NDArray[Any]]


def write_archive(path: Path, kind: str, version: int, meta: Mapping[str, Any], arrays: Arrays) -> None:
    header = json.dumps({"format": kind, "version": version, **meta}).encode()
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(header, np.uint8), **arrays)


def read_archive(path: Path, kind: str, version: int, what: str, limit: int) -> tuple[dict[str, Any], Arrays]:
    """The header and arrays of a file of this `kind`, up to this `version` and `limit` bytes unpacked."""
    with reading(path, what) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > limit:
                    raise SlidewinError(f"it is larger than the limit of {limit >> 20:,} MB")
            file.seek(0)
            with np.load(file, allow_pickle=False) as loaded:
                arrays = dict(loaded)
            meta = json.loads(arrays.pop("header").tobytes())
            if meta["format"] != kind:
                raise SlidewinError(f"it is a {str(meta['format'])[:40]} file")
            if not 1 <= meta["version"] <= version:
                raise SlidewinError(f"it has version {meta['version']} of the format; upgrade slidewin")
        except (SlidewinError, OSError):
            raise
        except Exception as error:  # Damaged zip, array and JSON data raise many kinds.
            raise SlidewinError(f"it is damaged, or slidewin did not write it ({error})") from error
    return meta, arrays

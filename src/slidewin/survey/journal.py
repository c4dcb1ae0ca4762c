"""Keeps each finished piece of work on disk, so that memory stays flat and a killed run can go on."""

import contextlib
import dataclasses
import hashlib
import json
import pickle
import sqlite3
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.matches import Matches
from slidewin.core.version import VERSION
from slidewin.io.files import RunError

Key = tuple[bytes, int]
"""A digest of a file and of all that decides its result; and the number of a frame or part, or `WHOLE`."""
WHOLE = -1

_TABLE = "work1"  # With the version of its layout.
# With an exclusive lock the log needs no shared memory, so it works on network drives too.
_SETUP = f"""
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -512; PRAGMA wal_autocheckpoint = 128;
CREATE TABLE IF NOT EXISTS {_TABLE} (
    row INTEGER PRIMARY KEY, file BLOB, part INTEGER, notes TEXT, boxes BLOB, planes BLOB, UNIQUE (file, part));
"""
_DESCRIBABLE = ("slidewin", "numpy", "builtins", "collections", "copyreg", "enum", "functools", "pathlib")


class Record(NamedTuple):
    """What one task gave."""

    notes: dict[str, Any]
    found: Sequence[Detections] = ()
    planes: NDArray[np.uint8] | None = None


class Journal:
    """A SQLite file, or with no path a temporary one. Only one process can have it open.

    At the end of the block it is removed if it `is_finished`, or has nothing in it.
    """

    def __init__(self, path: Path | None) -> None:
        self.path, self.is_finished, self._is_empty = path, False, True

    @property
    def is_kept(self) -> bool:
        """Whether it would outlive the block."""
        return self.path is not None and not self.is_finished and not self._is_empty

    def __enter__(self) -> "Journal":
        with self._errors():
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self.path or "", timeout=1, isolation_level=None, check_same_thread=False)
            try:
                self._database.executescript(_SETUP)
                self._is_empty = not self.count(b"")
            except BaseException:
                self._database.close()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
        if self.path and not self.is_kept:
            for ending in ("-wal", ""):
                Path(f"{self.path}{ending}").unlink(missing_ok=True)

    def count(self, start: bytes) -> int:
        """The records of the files whose digests start so."""
        return int(self._one("SELECT count(*) FROM {} WHERE file BETWEEN ? AND ?", start, start + b"\xff" * 64)[0])

    def find(self, key: Key) -> int | None:
        """The row of a record, if there is one."""
        row = self._one("SELECT row FROM {} WHERE file = ? AND part = ?", *key)
        return row and int(row[0])

    def put(self, key: Key, record: Record) -> int:
        """Store a record for good, and return its row."""
        tables, planes = list(map(_table, record.found)), record.planes
        layout = [[each.names, table.shape] for each, table in zip(record.found, tables, strict=True)]
        notes = json.dumps([record.notes, layout, None if planes is None else planes.shape])
        blobs = (
            b"".join(table.astype("<f8", copy=False).tobytes() for table in tables),
            None if planes is None else planes.tobytes(),
        )
        row = self._execute("INSERT OR REPLACE INTO {} VALUES (NULL, ?, ?, ?, ?, ?)", *key, notes, *blobs).lastrowid
        self._is_empty = False
        return int(row or 0)

    def record(self, row: int) -> Record:
        """The record in a row, without its planes."""
        text, blob = self._one("SELECT notes, boxes FROM {} WHERE row = ?", row)
        notes, layout, _ = json.loads(text)
        values, found = np.frombuffer(blob, "<f8"), []
        for names, (rows, columns) in layout:
            found.append(_detections(values[: rows * columns].reshape(rows, columns), names))
            values = values[rows * columns :]
        return Record(notes, found)

    def planes(self, row: int) -> NDArray[np.uint8] | None:
        text, blob = self._one("SELECT notes, planes FROM {} WHERE row = ?", row)
        return None if blob is None else np.frombuffer(blob, np.uint8).reshape(json.loads(text)[2])

    def forget_parts(self, file: bytes) -> None:
        self._execute("DELETE FROM {} WHERE file = ? AND part != ?", file, WHOLE)

    def _one(self, query: str, *values: Any) -> Any:
        with self._errors():
            return self._execute(query, *values).fetchone()

    def _execute(self, query: str, *values: Any) -> sqlite3.Cursor:
        with self._errors():
            return self._database.execute(query.format(_TABLE), values)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        place = self.path or "a temporary file"
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write in {self.path and self.path.parent}: {error.strerror}") from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise RunError(f"another run is using {place}; wait for it, or choose another output") from error
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise RunError(f"{place} is damaged; delete it to start again") from error
            raise RunError(f"cannot write {place}: {error}") from error


def fingerprint(value: Any) -> bytes | None:
    """A digest of everything in a value, or None if it holds code from outside slidewin, which could change unseen."""
    digest = hashlib.sha256(VERSION.encode())
    describer = _Describer(types.SimpleNamespace(write=digest.update), protocol=4)
    describer.fast = True  # Equal values give equal bytes, whether or not they are one object.
    try:
        describer.dump(value)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RecursionError):
        return None
    return digest.digest()[:12]


class _Describer(pickle.Pickler):
    """What it writes is only hashed, and never loaded."""

    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | types.FunctionType)
        if (value if is_code else type(value)).__module__.partition(".")[0] not in _DESCRIBABLE:
            raise pickle.PicklingError(repr(type(value)))
        if dataclasses.is_dataclass(value) and not is_code:  # Without what it has cached.
            return tuple, (
                [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value) if field.init)],
            )
        return NotImplemented


def _table(found: Detections) -> NDArray[np.float64]:
    poses = [found.poses] if isinstance(found, Matches) else []
    return np.column_stack([found.boxes, found.scores, found.class_ids, *poses])


def _detections(table: NDArray[np.float64], names: list[str]) -> Detections:
    found = Detections.from_ids(table[:, :4], table[:, 4], table[:, 5], names)
    return Matches.of(found, table[:, 6:].copy()) if table.shape[1] > 6 else found

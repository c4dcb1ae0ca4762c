"""The file of settings that `tune` writes and `detect` and `eval` read."""

import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.io.files import read_text, replacing

FORMAT, VERSION = "slidewin-settings", 1

_WHAT = "settings"


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e15 and math.isfinite(value)


def _is_size(value: Any) -> bool:
    return _is_number(value) or (isinstance(value, list | tuple) and len(value) == 2 and all(map(_is_number, value)))


def _is_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)


_KINDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("threshold", "overlap", "stride", "scale_step"), (_is_number, "a number")),
    **dict.fromkeys(("tile", "min_size", "max_size", "padding"), (_is_size, "a number or [width, height]")),
    **dict.fromkeys(("share", "coarse"), (lambda value: isinstance(value, bool), "true or false")),
    "zoom": (lambda value: _is_number(value) or value == "fit", 'a number or "fit"'),
    "merge": (lambda value: isinstance(value, str), "a method's name"),
    "bands": (lambda value: isinstance(value, list | tuple) and all(map(_is_number, value)), "a list of numbers"),
    "value_range": (lambda value: _is_size(value) and not _is_number(value), "[low, high]"),
    "classes": (_is_names, "a list of names"),
}


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The settings in a file, as arguments for `detect` or `evaluate`. The model checks their ranges."""
    text = read_text(Path(path), _WHAT, limits.MAX_SMALL_TEXT_BYTES)
    try:
        settings = _checked(_settings_in(text))
    except SlidewinError as error:
        raise SlidewinError(f"cannot read {path} as {_WHAT}: {error}") from error
    return {name: tuple(v) if isinstance(v, list) and name != "classes" else v for name, v in settings.items()}


def write_settings(settings: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write settings that `read_settings` gives back."""
    write_document({"format": FORMAT, "version": VERSION, "settings": _checked(settings)}, Path(path))


def write_document(document: Mapping[str, Any], path: Path) -> None:
    """Write indented JSON. The file appears only when it is complete."""
    with replacing(path) as partial:
        partial.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n", "utf-8")


def _settings_in(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SlidewinError(f"it is not JSON ({error}); write it again with `slidewin tune`") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise SlidewinError(f'it lacks "format": "{FORMAT}"; give a file that `slidewin tune` wrote')
    version, settings = document.get("version"), document.get("settings")
    if type(version) is int and version > VERSION:
        raise SlidewinError(f"it has version {version}, and this slidewin reads up to {VERSION}; upgrade slidewin")
    if type(version) is not int or version < 1 or not isinstance(settings, dict):
        raise SlidewinError(f'it is damaged; it needs "version": {VERSION} and an object of "settings"')
    for key in sorted(document.keys() - {"format", "version", "settings"}):
        raise SlidewinError(f'the key {key!r} is not known; settings belong inside "settings"')
    return settings


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that are not None, if all are known and of the right kind."""
    for name, value in settings.items():
        if name not in _KINDS:
            raise SlidewinError(f"the setting {name!r} is not known; choose from {', '.join(sorted(_KINDS))}")
        is_right, kind = _KINDS[name]
        if value is not None and not is_right(value):
            raise SlidewinError(f"{name}={value!r} is not usable; give {kind}")
    return {name: value for name, value in settings.items() if value is not None}

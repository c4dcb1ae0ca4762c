"""Reads class names."""

from pathlib import Path

import yaml

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.io.files import read_text


def read_names(path: Path) -> list[str]:
    """Names from a text file with one on each line, or from a YAML or JSON list or `{index: name}` table,
    which may stand under `names` as in Ultralytics' `data.yaml`."""
    text = read_text(path, "class names", limits.MAX_SMALL_TEXT_BYTES)
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return [line.strip() for line in text.splitlines() if line.strip()]
    try:
        data = yaml.load(text, yaml.BaseLoader)  # Every value stays text, so a class may be called "no" or "007".
    except (yaml.YAMLError, RecursionError) as error:
        raise SlidewinError(f"cannot read {path} as class names: {' '.join(str(error).split())}") from error
    names = data.get("names", data) if isinstance(data, dict) else data
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise SlidewinError(f"cannot read {path} as class names: it needs a list, or a table numbered from 0")
    return names

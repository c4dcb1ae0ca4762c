"""Reads templates, with their masks."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.detections import DEFAULT_LABEL
from slidewin.core.errors import SlidewinError
from slidewin.core.pixels import standardise
from slidewin.io.folders import find_inputs
from slidewin.io.images import read_image, read_mask, read_values

Template = tuple[NDArray[np.uint8], NDArray[np.bool_]]
"""Grey or RGB pixels, and those of them that count."""

_GLYPH_SPREAD = 8  # Opaque pixels that differ by no more are one colour.


def read_templates(templates: Any, mask: Any = None) -> dict[str, Template]:
    """One template, a folder, a list of either, or a mapping from names. A file is named by its stem."""
    named: dict[str, Any] = {}
    if isinstance(templates, Mapping):
        named = {str(name): template for name, template in templates.items()}
    else:
        given = list(templates) if isinstance(templates, list | tuple) else [templates]
        listed = [
            each
            for entry in given
            for each in (map(Path, find_inputs([Path(entry)], _refuse, None, False)) if _is_path(entry) else [entry])
        ]
        for index, each in enumerate(listed):
            name = name_of(each) if _is_path(each) or len(listed) == 1 else str(index)
            if name in named:
                raise SlidewinError(f"two templates are named {name}; rename {each}")
            named[name] = each
    if not named or (mask is not None and len(named) > 1):
        raise SlidewinError("give at least one template, and with a mask only one; several may each have alpha")
    return {name: read_template(each, mask) for name, each in named.items()}


def name_of(template: Any) -> str:
    return Path(template).stem if _is_path(template) else DEFAULT_LABEL


def read_template(template: Any, mask: Any = None) -> Template:
    """Pixels that are mostly transparent do not count. A glyph of one colour is put on white, or if light on black."""
    values = np.atleast_3d(read_values(template))
    if values.shape[2] > 4 or max(values.shape) > limits.MAX_WINDOW_SIDE:
        raise SlidewinError(
            f"the template has shape {values.shape}; give grey or RGB, with or without alpha, of at most "
            f"{limits.MAX_WINDOW_SIDE:,} pixels a side"
        )
    pixels, alpha = standardise(values), values[..., -1] if values.shape[2] in (2, 4) else np.ones(values.shape[:2])
    counted = alpha > alpha.max() / 2
    if mask is not None:
        given = (
            read_mask(mask)
            if _is_path(mask) or hasattr(mask, "getbands")
            else np.atleast_3d(read_image(mask)).max(axis=2) > 0
        )
        if given.shape != counted.shape:
            raise SlidewinError(f"the mask has shape {given.shape}, and the template {counted.shape}; make them alike")
        counted &= given
    if not counted.any():
        raise SlidewinError("the template is wholly transparent or masked, which leaves nothing to match")
    if mask is None and not counted.all() and np.ptp(pixels[counted], axis=0).max() <= _GLYPH_SPREAD:
        cover = alpha / alpha.max()
        return np.rint(255 * (cover if pixels[counted].mean() > 200 else 1 - cover)).astype(np.uint8), counted | True
    is_grey = pixels.ndim == 3 and not np.ptp(pixels[counted], axis=1).any()
    return pixels[..., 0] if is_grey else pixels, counted


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _refuse(error: SlidewinError) -> None:
    raise error

"""Draws detections on a picture."""

import functools
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from slidewin.core.detections import Detections
from slidewin.core.matches import Matches
from slidewin.io.files import replacing
from slidewin.io.images import ImageLike, read_picture

# Bright, so that they show on photos and carry black text.
COLOURS = ("#00e5ff", "#ffd600", "#76ff03", "#ff6ec7", "#ff9100", "#b388ff", "#1de9b6", "#ff6e6e", "#82b1ff", "#ea80fc")
_COVERAGE = np.array([(0, 0, 0), (255, 255, 200), (255, 150, 40), (230, 30, 30), (120, 0, 60)], np.uint8)
_MAX_JPEG_SIDE = 65_500


def draw(image: ImageLike, found: Detections) -> Image.Image:
    """A new RGB picture with the boxes. Each has its label and score, its score alone, or if small nothing."""
    picture = Image.fromarray(read_picture(image))
    picture = picture if picture.mode == "RGB" else picture.convert("RGB")
    unit = max(max(picture.size) / 800, 1)
    pen, size = ImageDraw.Draw(picture), round(8 + 4 * unit)
    colours = _colours(list(found.counts()))
    shown = found.clipped(picture.size)
    rows, outlines = list(shown)[::-1], shown.outlines[::-1] if isinstance(shown, Matches) else None
    for index, ((xmin, ymin, xmax, ymax), _, label) in enumerate(rows):
        line = max(round(min(1.5 * unit, (xmax - xmin + ymax - ymin) / 30)), 1)
        if outlines is None:
            pen.rectangle((xmin, ymin, max(xmax - 1, xmin), max(ymax - 1, ymin)), outline=colours[label], width=line)
        else:  # A dot marks the template's top left.
            corners = (outlines[index] - 0.5).tolist()
            pen.line([*corners, *corners[:2]], fill=colours[label], width=line, joint="curve")
            pen.circle(corners[0], 1 + 1.5 * line, fill=colours[label])
    for (xmin, ymin, xmax, _), score, label in rows:
        texts = f" {label} {score:.2f} ", f" {score:.2f} "
        if text := next((text for text in texts if _width(text, size) < 1.5 * (xmax - xmin)), None):
            caption = _caption(text, size, colours[label])
            left, top = (
                max(min(xmin, picture.width - caption.width), 0),
                ymin - caption.height * (ymin >= caption.height),
            )
            picture.paste(caption, (int(left), int(top)))
    return picture


def draw_coverage(image: ImageLike, tiles: ArrayLike) -> Image.Image:
    """A new RGB picture, tinted by how many of the `(n, 4)` tiles show each pixel.

    One is pale, two orange, three red, and four or more dark purple.
    """
    picture = Image.fromarray(read_picture(image)).convert("RGB")
    counts = np.zeros(picture.size[::-1], np.uint8)
    for xmin, ymin, xmax, ymax in np.rint(np.reshape(tiles, (-1, 4))).clip(0).astype(int).tolist():
        counts[ymin:ymax, xmin:xmax] += counts[ymin:ymax, xmin:xmax] < len(_COVERAGE) - 1
    return Image.blend(picture, Image.fromarray(_COVERAGE[counts]), 0.4)


def save_picture(picture: Image.Image, path: Path) -> None:
    """Write PNG if the name says so, and JPEG otherwise."""
    with replacing(path, sole_writer=True) as partial:
        if path.suffix.lower() == ".png" or max(picture.size) > _MAX_JPEG_SIDE:
            picture.save(partial, "PNG", compress_level=1)
        else:
            picture.save(partial, "JPEG", quality=90)


@functools.lru_cache(maxsize=16)
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


@functools.lru_cache(maxsize=4096)
def _width(text: str, size: int) -> int:
    return math.ceil(float(_font(size).getlength(text)))


@functools.lru_cache(maxsize=1024)
def _caption(text: str, size: int, colour: str) -> Image.Image:
    """Setting text takes longer than all else that a box needs."""
    caption = Image.new("RGB", (_width(text, size), _font(size).getbbox("Ag")[3] + 2), colour)
    ImageDraw.Draw(caption).text((0, 0), text, fill="black", font=_font(size))
    return caption


def _colours(labels: list[str]) -> dict[str, str]:
    """A colour for each label: the same in every picture, unless a commoner label has taken it."""
    colours: dict[str, str] = {}
    for label in labels:
        first = zlib.crc32(label.encode(errors="replace")) % len(COLOURS)
        order = COLOURS[first:] + COLOURS[:first]
        colours[label] = next((colour for colour in order if colour not in colours.values()), order[0])
    return colours

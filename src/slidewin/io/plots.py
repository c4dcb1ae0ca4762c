"""Charts, and sheets of cut-outs. Matplotlib is imported on first use, and opens no window."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from slidewin.core.errors import SlidewinError
from slidewin.io.files import replacing

CHART_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")

_CELL, _COLUMNS = 200, 6
_CONTEXT = 2.2  # A cut-out's side over its box's longer side.


class Series(NamedTuple):
    """One line or set of points. `style` holds arguments of Matplotlib's `plot`."""

    name: str
    xs: ArrayLike
    ys: ArrayLike
    style: dict[str, Any]


class Cutout(NamedTuple):
    """A square of an image, and boxes in its pixels by colour."""

    picture: Image.Image
    boxes: dict[str, NDArray[np.float64]]
    caption: Sequence[str]


def check_chart_name(path: Path) -> None:
    """Refuse a name that gives no format for a chart."""
    if path.suffix.lower() not in CHART_SUFFIXES:
        raise SlidewinError(f"cannot tell a format from the name {path}; end it with {', '.join(CHART_SUFFIXES)}")


def save_chart(path: Path, title: str, series: Sequence[Series], **axes_settings: Any) -> None:
    """Write a chart. `axes_settings` are those of Matplotlib's `Axes.set`. A series with no name has no legend."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    figure = _figure(7.5, 5.5)
    axes = figure.subplots()
    lines = [axes.plot(each.xs, each.ys, **each.style)[0] for each in series]
    axes.set(title=_literal(title), **axes_settings)
    for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
        if axis.get_scale() == "log":
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 2000 else (1,)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    named = {line: _literal(each.name) for line, each in zip(lines, series, strict=True) if each.name}
    if named:
        legend = figure.legend(named, ["-"] * len(named), loc="outside lower center", ncols=2, frameon=False)
        for text, name in zip(legend.get_texts(), named.values(), strict=True):
            text.set_text(name)  # As a label, a name that starts with an underscore would be hidden.
    _save(figure, path)


def cut_out(
    read: Callable[[tuple[int, int, int, int]], NDArray[np.uint8]],
    size: tuple[int, int],
    box: Sequence[float],
    boxes: dict[str, ArrayLike],
    caption: Sequence[str],
) -> Cutout:
    """The surroundings of `box`, grey beyond the image's border, with `boxes` to outline by colour."""
    side = math.ceil(min(max(box[2] - box[0], box[3] - box[1], 8) * _CONTEXT, 2 * max(size)))
    corner = np.rint(np.add(box[:2], box[2:]) / 2 - side / 2)
    left, top, right, bottom = np.clip([*corner, *(corner + side)], 0, size * 2).astype(int).tolist()
    picture, zoom = Image.new("RGB", (_CELL, _CELL), "#888"), _CELL / side
    if right > left and bottom > top:
        shown = max(round((right - left) * zoom), 1), max(round((bottom - top) * zoom), 1)
        place = round((left - corner[0]) * zoom), round((top - corner[1]) * zoom)
        picture.paste(Image.fromarray(read((left, top, right, bottom))).resize(shown).convert("RGB"), place)
    moved = {colour: (np.reshape(each, (-1, 4)) - np.tile(corner, 2)) * zoom for colour, each in boxes.items()}
    inside = {colour: each[((each[:, 2:] > 0) & (each[:, :2] < _CELL)).all(axis=1)] for colour, each in moved.items()}
    return Cutout(picture, inside, caption)


def save_sheet(path: Path, title: str, cutouts: Sequence[Cutout]) -> None:
    """Write cut-outs in rows, each over its caption."""
    from matplotlib.patches import Rectangle

    rows = math.ceil(len(cutouts) / _COLUMNS)
    figure = _figure(2.1 * _COLUMNS, 2.45 * rows + 0.5)
    figure.suptitle(_literal(title))
    for index, (picture, boxes, caption) in enumerate(cutouts):
        axes = figure.add_subplot(rows, _COLUMNS, index + 1)
        axes.imshow(picture, extent=(0, _CELL, _CELL, 0))
        for colour, each in boxes.items():
            for left, top, right, bottom in each.tolist():
                axes.add_artist(Rectangle((left, top), right - left, bottom - top, fill=False, ec=colour, lw=1.5))
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel("\n".join(_literal(_shortened(line, 30)) for line in caption), fontsize=8)
    _save(figure, path)


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=100, layout="constrained")


def _save(figure: Any, path: Path) -> None:
    check_chart_name(path)
    drawn = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # They show as boxes.
        figure.savefig(drawn, format=path.suffix[1:].lower())
    with replacing(path) as partial:
        partial.write_bytes(drawn.getvalue())


def _literal(text: str) -> str:
    """Text that Matplotlib shows as it is, and not as a formula."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text).replace("$", r"\$")


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else "…" + text[1 - most :]

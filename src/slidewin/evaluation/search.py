"""A coordinate search over a detector's settings. No choice in it depends on the clock."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from slidewin.detection.scan import Scan
from slidewin.detection.tiling import Tiling

Settings = dict[str, Any]

_MIN_GAIN = 0.002  # Less AP than this is noise, and not worth more work.
_ROUNDS = 2
_ZOOMS = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)
_STRIDES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_SCALE_STEPS = (1.05, 1.1, 1.15, 1.2, 1.3, 1.4)
_TILES = (0.5, 0.75, 1.0, 1.5, 2.0)
_OVERLAPS = (0.1, 0.2, 0.3, 0.4, 0.5)
# What the grouping methods keep depends on the weak windows, so a threshold chosen afterwards would not hold.
_SCAN_MERGES = ("nms", "nms-ios", "average")
_TILE_MERGES = ("seams", "nms", "nms-ios")


@dataclass(frozen=True)
class Trial:
    """One set of settings, and how it did."""

    settings: Settings
    """The settings that differ from the start."""
    ap: float
    seconds: float
    """The time for an image, with reading it."""
    work: int
    """The windows or pixels that the model is given."""

    def beats(self, other: "Trial") -> bool:
        """Whether it is clearly more accurate, or as accurate for less work."""
        return self.ap > other.ap + _MIN_GAIN or (self.ap >= other.ap > 0 and self.work < other.work)

    def __str__(self) -> str:
        values = {name: "x".join(map(str, v)) if isinstance(v, tuple) else v for name, v in self.settings.items()}
        return ", ".join(f"{name}={value}" for name, value in values.items()) or "unchanged"


class Axis(NamedTuple):
    """A setting and its values in order, with the detector's own at `start`."""

    name: str
    values: Sequence[Any]
    start: int
    patience: int = 1
    """The steps without a gain after which a direction is given up."""


class Space(NamedTuple):
    """What to vary: settings whose values have an order, and groups of choices that are all tried."""

    axes: list[Axis]
    choices: list[tuple[str, Sequence[Any]]]


class Bench(Protocol):
    """Runs trials."""

    best: Trial
    """The last trial that beat the one before it here."""

    def attempt(self, candidates: list[Settings]) -> bool:
        """Try settings that differ in one value. Returns whether they could be, and differ from the best in effect."""


def space_of(detector: Scan | Tiling, held: Collection[str]) -> Space:
    """The settings of this detector that are worth varying, but for those that are held."""
    axes, choices = _scan_space(detector, held) if isinstance(detector, Scan) else _tiling_space(detector)
    return Space([axis for axis in axes if axis.name not in held], [each for each in choices if each[0] not in held])


def climb(bench: Bench, space: Space) -> None:
    """Improve the bench's best trial by changing one setting at a time."""
    for _ in range(_ROUNDS):
        before = bench.best
        for axis in space.axes:
            _walk(bench, axis)
        for name, values in space.choices:
            bench.attempt([bench.best.settings | {name: value} for value in values])
        if bench.best is before:
            return


def _walk(bench: Bench, axis: Axis) -> None:
    """Step along an axis in each direction while it pays, and while nothing at all is found."""
    own, now = axis.values[axis.start], bench.best.settings.get(axis.name)
    here = axis.values.index(now) if now in axis.values else axis.start
    others = {name: value for name, value in bench.best.settings.items() if name != axis.name}
    for values in (axis.values[here + 1 :], axis.values[:here][::-1]):
        failures = 0
        for value in values:
            before = bench.best
            if bench.attempt([others if value == own else others | {axis.name: value}]) and before.ap > 0:
                failures = failures + 1 if bench.best is before else 0
            if failures >= axis.patience:
                break


def _axis(name: str, values: Iterable[Any], own: Any, patience: int = 1) -> Axis:
    ordered = sorted({*values, own})
    return Axis(name, ordered, ordered.index(own), patience)


def _zooms(own: float) -> Axis:
    return _axis("zoom", (float(f"{own * zoom:.3g}") for zoom in _ZOOMS if zoom != 1), own, patience=2)


def _scaled(size: Any, factor: float) -> Any:
    sides = tuple(max(round(side * factor), 1) for side in np.ravel(size).tolist())
    return sides[0] if len(set(sides)) == 1 else sides


def _scan_space(scan: Scan, held: Collection[str]) -> Space:
    zoom = _zooms(scan.zoom or 1.0)
    if scan.min_size is not None and scan.zoom is None and "min_size" not in held:  # It sets the first level.
        zoom = Axis("min_size", [_scaled(scan.min_size, 1 / each) for each in _ZOOMS], _ZOOMS.index(1), patience=2)
    axes = [zoom, _axis("stride", _STRIDES, scan.stride), _axis("scale_step", _SCALE_STEPS, scan.scale_step)]
    return Space(axes, [("merge", _SCAN_MERGES)])


def _tiling_space(tiling: Tiling) -> Space:
    tile = tiling.tile or tiling.network.input_size
    overlap = tiling.overlap if tiling.overlap is not None else 0.1 if tiling.shares else 0.2
    axes = [
        _zooms(1.0 if tiling.zoom == "fit" else tiling.zoom),
        Axis("tile", [_scaled(tile, each) for each in _TILES], _TILES.index(1)),
        _axis("overlap", _OVERLAPS, overlap),
    ]
    return Space(axes, [("zoom", ["fit"]), ("merge", _TILE_MERGES)])

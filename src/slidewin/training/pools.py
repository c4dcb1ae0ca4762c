"""Draws the candidate features of a window at random, so that no pool is ever listed whole, and evaluates them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import kernel
from slidewin.core.vector import convert, pointer, store
from slidewin.features.planes import BLOCK, Planes
from slidewin.models import nodes
from slidewin.models.nodes import SUM_TAPS
from slidewin.training.families import FAMILIES, Draw, Taps
from slidewin.training.splits import Floats

MIN_CELLS = 6
"""Along each side of a window, for every family to have features that fit."""

_WEIGHT_RANGE = 32  # The largest fitted weight of a rectangle.
_FITTED_ON = 1024  # Samples.


@dataclass(frozen=True)
class Pool:
    """The features of some families in a window with these columns and rows of cells."""

    planes: Planes
    cells: tuple[int, int]
    families: tuple[str, ...] = ("channels",)

    @classmethod
    def of(cls, families: tuple[str, ...], bands: int, cell: int, cells: tuple[int, int]) -> "Pool":
        kinds = tuple(kind for name in families for kind in FAMILIES[name].kinds)
        return cls(Planes(bands, cell, kinds, cells if "contrast" in kinds else (2, 2)), cells, families)

    @property
    def row_bytes(self) -> int:
        return self.planes.count * math.prod(self.planes.points(self.cells)) * np.dtype(self.planes.dtype).itemsize

    def draw(self, count: int, rng: np.random.Generator) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
        """At least `count` features, as many of each family, and which of them still need `fit_weights`."""
        asked = [
            (name, grey) for name in self.families for grey in range(1 if name == "channels" else self.planes.greys)
        ]
        parts = [
            self._draw(name, Draw(self.planes, self.cells, -(-count // len(asked)), rng, grey)) for name, grey in asked
        ]
        unfitted = np.repeat([name == "haar-weighted" for name, _ in asked], len(parts[0]))
        return np.concatenate(parts).astype(np.int16), unfitted

    def _draw(self, name: str, draw: Draw) -> Taps:
        family, parts = FAMILIES[name], list[Taps]()
        while sum(map(len, parts)) < draw.number:
            parts.append(family.draw(draw) if family.is_placed else self._placed(family.draw(draw), draw.rng))
        taps = np.concatenate(parts)[: draw.number]
        if "contrast" in family.kinds:
            taps[:, SUM_TAPS] = draw.plane("contrast"), 0, 0, 1
        return taps

    def _placed(self, taps: Taps, rng: np.random.Generator) -> Taps:
        """Those features that fit the window, each moved to some place in it, with its unused taps last."""
        used = taps[..., 3] != 0
        used[~used.any(axis=1), :SUM_TAPS] = True
        order = np.argsort(~used + 2 * (np.arange(used.shape[1]) >= SUM_TAPS), axis=1, kind="stable")[..., None]
        taps, used = np.take_along_axis(taps, order, 1), np.take_along_axis(used[..., None], order, 1)
        points = np.where(used, taps[..., 1:3], taps[:, :1, 1:3])
        low, room = points.min(axis=1), self.cells - np.ptp(points, axis=1)
        taps[..., 1:3] += (rng.integers(room.clip(min=0) + 1) - low)[:, None]
        return np.asarray((taps * used)[(room >= 0).all(axis=1)])

    def places(self, taps: NDArray[np.int16]) -> NDArray[np.int64]:
        """Where taps lie among a window's flattened values."""
        plane, column, row = np.moveaxis(taps[..., :3].astype(np.int64), -1, 0)
        return np.asarray((row * self.planes.count + plane) * self.planes.points(self.cells)[0] + column)

    def evaluate(self, taps: NDArray[np.int16], values: NDArray[Any], count: int | None = None) -> Floats:
        """`(features, samples)` for the first `count` columns of `(places, samples)` values.

        Counts of samples are multiples of `BLOCK`.
        """
        features = np.empty((len(taps), values.shape[1] if count is None else min(count, values.shape[1])), np.float32)
        weights = None if self.planes.is_narrow else taps[..., 3].astype(np.int32)
        _evaluate(values, self.places(taps) * values.shape[1], weights, features)
        return features

    def fit_weights(self, taps: NDArray[np.int16], values: NDArray[Any], terms: Floats) -> NDArray[np.int16]:
        """Features of three rectangles, weighted by Fisher's discriminant for the samples' gradients and weights."""
        singles = np.repeat(taps, 3, axis=0)
        singles[:, :4], singles[:, 4:SUM_TAPS] = taps[:, :12].reshape(-1, 4, 4), 0
        sums = self.evaluate(singles, values, _FITTED_ON).reshape(len(taps), 3, -1).astype(np.float64)
        gradients, weights = terms[: sums.shape[2]].T / (terms[: sums.shape[2], 1].sum() + 1e-30)
        sums -= np.einsum("fin,n->fi", sums, weights)[..., None]
        spread = np.einsum("fin,fjn->fij", sums * weights, sums)
        spread += np.eye(3) * (1e-6 * np.trace(spread, axis1=1, axis2=2)[:, None, None] + 1e-30)
        best = np.linalg.solve(spread, np.einsum("fin,n->fi", sums, gradients)[..., None])[..., 0]
        whole = np.rint(_WEIGHT_RANGE * best / (np.abs(best).max(axis=1, keepdims=True) + 1e-30))
        fitted = taps.copy()
        fitted[:, :12, 3] *= np.repeat(np.where(whole, whole, 1), 4, axis=1).astype(np.int16)
        return fitted


@kernel
def _evaluate(values: NDArray[Any], offsets: NDArray[np.int64], weights: Any, features: Floats) -> None:
    for feature in range(len(features)):
        own, target = pointer(offsets) + feature * offsets.shape[1], pointer(features) + feature * features.shape[1]
        for first in range(0, features.shape[1], BLOCK):
            base = pointer(values) + first
            if weights is None:
                store(target + first, convert(nodes.difference(base, own), np.float32))
            elif weights[feature, 0]:
                store(target + first, nodes.ratio(base, own, pointer(weights) + feature * nodes.WIDE_TAPS))
            else:
                store(target + first, convert(nodes.pattern(base, own), np.float32))

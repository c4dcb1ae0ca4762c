"""Upright and tilted rectangles as taps into integral planes.

A rectangle is `x, y, width, height`. A tilted one is turned by 45 degrees about its top corner `x, y`:
its width runs down to the right, its height down to the left, and it covers `2 * width * height` pixels
(Lienhart and Maydt, 2002). A tap is `plane, x, y`, where plane 1 is the tilted integral.
"""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

NARROW_AREA = 257
"""The most pixels whose sum always fits 16 bits."""


def area(rects: Integers, tilted: Flags) -> Integers:
    """The pixels under each of `(..., 4)` rectangles."""
    return np.asarray(rects[..., 2] * rects[..., 3] * (1 + tilted))


def corners(rects: Integers, tilted: Flags) -> Integers:
    """`(..., 4, 3)` taps `a, b, c, d` for each rectangle, whose sum is `a - b - c + d`."""
    x, y, width, height = (rects[..., i, None] for i in range(4))
    turn = tilted[..., None].astype(np.int64)
    along, down = width * [0, 1, 0, 1], height * [0, 0, 1, 1]
    return np.stack(np.broadcast_arrays(turn, x + along - turn * down, y + down + turn * along), axis=-1)


def extents(rects: Integers, tilted: Flags) -> tuple[Integers, Integers]:
    """The `(..., 2)` low and high bounds of each rectangle along its own two axes."""
    x, y = rects[..., 0], rects[..., 1]
    low = np.stack([x + tilted * y, y - tilted * x], axis=-1)
    return low, low + rects[..., 2:] * (1 + tilted[..., None])


def split_narrow(rects: Integers, tilted: Flags) -> tuple[Integers, Integers]:
    """Cut `(n, 4)` rectangles into pieces of at most `NARROW_AREA` pixels.

    Returns the pieces' `(m, 4, 3)` corners, and `n + 1` bounds that give each rectangle its pieces.
    """
    most = NARROW_AREA // (1 + tilted)
    piece_width = np.clip(rects[:, 2], 1, most)
    piece_height = most // piece_width
    across = -(-rects[:, 2] // piece_width)
    counts = across * -(-rects[:, 3] // piece_height)
    bounds = np.concatenate([[0], np.cumsum(counts)])
    owner = np.repeat(np.arange(len(rects)), counts)
    row, column = np.divmod(np.arange(bounds[-1]) - bounds[owner], across[owner])
    along, down, turn = column * piece_width[owner], row * piece_height[owner], tilted[owner]
    x, y, width, height = rects[owner].T
    pieces = [
        x + along - turn * down,
        y + down + turn * along,
        np.minimum(piece_width[owner], width - along),
        np.minimum(piece_height[owner], height - down),
    ]
    return corners(np.stack(pieces, axis=-1), turn), bounds

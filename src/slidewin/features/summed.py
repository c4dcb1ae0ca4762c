"""Planes of running sums, from which a few taps give the sum under a shape. They wrap around in 32 bits.

A plane has a value for each corner of each cell, so it is one larger each way than the cells.
"""

import math

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import kernel

Plane = NDArray[np.int32]

SLANTS = ((1, 1), (-1, 1), (2, 1), (-2, 1), (1, 2), (-1, 2))
"""The steps along the edges that a polygon may have, besides upright and level ones."""
SLANT_SCALE = 4
"""The parts into which a slanted edge cuts a cell."""


def cell_sums(grey: NDArray[np.uint8], cell: int) -> Plane:
    """The sum of each cell's pixels."""
    parts = [grey[y::cell, x::cell] for y in range(cell) for x in range(cell)]
    sums = parts[0].astype(np.int32)
    for part in parts[1:]:
        sums += part
    return sums


@kernel
def upright(values: Plane, plane: Plane) -> None:
    """The integral image (Viola and Jones, 2001): the sum of the cells above and to the left of each corner."""
    plane[0] = 0
    for y in range(values.shape[0]):
        total = plane[y + 1, 0] = 0
        for x in range(values.shape[1]):
            total += values[y, x]
            plane[y + 1, x + 1] = plane[y, x + 1] + total


@kernel
def tilted(grey: NDArray[np.uint8], cell: int, plane: Plane) -> None:
    """The plane that `rectangles.corners` taps for tilted rectangles. `integral.integrate` explains the sum."""
    rows = np.zeros((2, grey.shape[1] + 1), np.int32)
    for y in range(grey.shape[0] + 1):
        older, newer = rows[y % 2], rows[1 - y % 2]
        for x in range(grey.shape[1] - 1 if y > 1 else 0):
            older[x + 1] = np.int32(grey[y - 2, x]) + grey[y - 1, x] + newer[x] + newer[x + 2] - older[x + 1]
        for x in range(plane.shape[1] if y % cell == 0 else 0):
            plane[y // cell, x] = older[x * cell]


@kernel
def slanted(integral: Plane, across: int, down: int, plane: Plane) -> None:
    """Along each line of such steps, `SLANT_SCALE` times the sum of all that lies to its left (Pham and others, 2010).

    By Green's theorem, a polygon's sum is then that of its right edges less that of its left ones. Cells that an
    edge cuts count by their area.
    """
    plane[:] = 0
    for y in range(plane.shape[0] - down):
        for x in range(max(-across, 0), plane.shape[1] - max(across, 0)):
            start, end = integral[y + 1, x] - integral[y, x], integral[y + 1, x + across] - integral[y, x + across]
            if down == 2:
                left = 3 * start + end + integral[y + 2, x] - integral[y + 1, x]
                left += 3 * (integral[y + 2, x + across] - integral[y + 1, x + across])
            elif abs(across) == 2:
                left = start + end + 2 * (integral[y + 1, x + across // 2] - integral[y, x + across // 2])
            else:
                left = 2 * (start + end)
            plane[y + down, x + across] = plane[y, x] + left


@kernel
def contrast(grey: NDArray[np.uint8], cell: int, cells: tuple[int, int], plane: Plane) -> None:
    """At each window's top left corner: the standard deviation times the area, inside a border of one pixel."""
    plane[:] = 0
    width, height = cells[0] * cell, cells[1] * cell
    count, area = grey.shape[1], (width - 2) * (height - 2)
    columns, running = np.zeros((2, count), np.int32), np.zeros((2, count + 1), np.int64)
    for y in range(1, grey.shape[0] - 1):
        top = y + 2 - height
        for x in range(count):
            new, old = np.int32(grey[y, x]), np.int32(grey[top, x]) if top > 0 else np.int32(0)
            columns[0, x] += new - old
            columns[1, x] += new * new - old * old
        if top >= 0 and top % cell == 0:
            total = square = 0
            for x in range(count):
                total, square = total + columns[0, x], square + columns[1, x]
                running[0, x + 1], running[1, x + 1] = total, square
            for x in range((count - width) // cell + 1):
                first, stop = x * cell + 1, x * cell + width - 1
                total, square = running[0, stop] - running[0, first], running[1, stop] - running[1, first]
                plane[top // cell, x] = math.sqrt(area * square - total * total)

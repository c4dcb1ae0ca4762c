"""The energy of Gabor filters, on a grid of cells."""

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import kernel
from slidewin.features.channels import BORDER_CELLS

ORIENTATIONS = 4

_SIDE = 2 * BORDER_CELLS + 1
_WAVELENGTH, _SIGMA = 4, 1.3  # In cells.


def _filters() -> NDArray[np.complex128]:
    y, x = np.mgrid[:_SIDE, :_SIDE] - BORDER_CELLS
    envelope, angles = np.exp(-(x**2 + y**2) / (2 * _SIGMA**2)), np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS
    waves = np.array([np.exp(2j * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / _WAVELENGTH) for angle in angles])
    envelope /= envelope.sum()
    return np.asarray(envelope * (waves - (waves * envelope).sum(axis=(1, 2), keepdims=True)))


FILTERS = _filters()
"""`(ORIENTATIONS, 5, 5)`. They give nothing on a flat area."""


def energies(sums: NDArray[np.int32]) -> NDArray[np.int32]:
    """For each filter, and each cell with its whole border: 16 times the root of the response's magnitude."""
    planes = np.empty((ORIENTATIONS, sums.shape[0] - _SIDE + 1, sums.shape[1] - _SIDE + 1), np.int32)
    _energies(sums.astype(np.float32), FILTERS.real.astype(np.float32), FILTERS.imag.astype(np.float32), planes)
    return planes


@kernel
def _energies(
    sums: NDArray[np.float32], even: NDArray[np.float32], odd: NDArray[np.float32], planes: NDArray[np.int32]
) -> None:
    count = planes.shape[2]
    real, imaginary = np.empty(count, np.float32), np.empty(count, np.float32)
    for y in range(planes.shape[1]):
        for index in range(ORIENTATIONS):
            real[:], imaginary[:] = 0, 0
            for down in range(_SIDE):
                for across in range(_SIDE):
                    row, a, b = sums[y + down, across:], even[index, down, across], odd[index, down, across]
                    for x in range(count):
                        real[x] += a * row[x]
                        imaginary[x] += b * row[x]
            for x in range(count):
                planes[index, y, x] = np.float32(16) * np.sqrt(np.sqrt(real[x] * real[x] + imaginary[x] * imaginary[x]))

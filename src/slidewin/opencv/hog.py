"""`cv2.HOGDescriptor`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slidewin.core.errors import SlidewinError, check_number, check_pair, check_whole
from slidewin.core.pixels import to_planes
from slidewin.core.resize import SLACK
from slidewin.features.hog import BORDER, Floats, Hog
from slidewin.models.hog_svm import HogSvm
from slidewin.opencv import hog_preset, people
from slidewin.opencv.grouping import ArrayOrEmpty, or_empty
from slidewin.opencv.hog_preset import Size
from slidewin.opencv.images import check_image

Pair = Sequence[int] | None

_MOST = 4096


class HOGDescriptor:
    """Dalal and Triggs's descriptor and detector, with the results that OpenCV 4.14 gives.

    As in OpenCV, gamma correction is on with no arguments, and off by default with any.
    """

    L2Hys = 0
    DEFAULT_NLEVELS = 64
    getDefaultPeopleDetector = staticmethod(people.HOGDescriptor_getDefaultPeopleDetector)

    def __init__(
        self,
        _winSize: Pair = None,
        _blockSize: Sequence[int] = (16, 16),
        _blockStride: Sequence[int] = (8, 8),
        _cellSize: Sequence[int] = (8, 8),
        _nbins: int = 9,
        _derivAperture: int = 1,
        _winSigma: float = -1,
        _histogramNormType: int = 0,
        _L2HysThreshold: float = 0.2,
        _gammaCorrection: bool | None = None,
        _nlevels: int = 64,
        _signedGradient: bool = False,
    ) -> None:
        gamma = _winSize is None if _gammaCorrection is None else bool(_gammaCorrection)
        sizes: Any = ((64, 128) if _winSize is None else _winSize), _blockSize, _blockStride, _cellSize
        window, block, stride, cell = sizes
        # OpenCV 4.14 clips at 0.2, whatever threshold it is given.
        hog = Hog(window, block, stride, cell, _nbins, bool(_signedGradient), gamma, max(_winSigma, 0) or None)
        self._hog = hog
        self.winSize, self.blockSize, self.blockStride, self.cellSize = (
            hog.window,
            hog.block,
            hog.block_stride,
            hog.cell,
        )
        self.nbins, self.derivAperture, self.winSigma = _nbins, _derivAperture, _winSigma
        self.histogramNormType, self.L2HysThreshold = _histogramNormType, _L2HysThreshold
        self.gammaCorrection, self.signedGradient = gamma, hog.signed
        self.nlevels = check_whole("nlevels", _nlevels, 0, 10_000)
        self.svmDetector: ArrayOrEmpty = ()
        self._svm: HogSvm | None = None

    def getDescriptorSize(self) -> int:
        return self._hog.length

    def getWinSigma(self) -> float:
        return self._hog.sigma or sum(self.blockSize) / 8

    def checkDetectorSize(self) -> bool:
        """Always True, as `setSVMDetector` refuses other sizes."""
        return True

    def setSVMDetector(self, svmdetector: ArrayLike) -> None:
        """Set the weights: one for each value of the descriptor, and optionally a bias after them."""
        weights, length = np.array(svmdetector, np.float32).ravel(), self._hog.length
        if len(weights) not in (0, length, length + 1):
            raise SlidewinError(f"the detector has {len(weights)} values; this descriptor needs {length}, or one more")
        self._svm = HogSvm(self._hog, weights[:length], float(weights[length:].sum())) if len(weights) else None
        self.svmDetector = or_empty(weights)

    def compute(
        self, img: Any, winStride: Pair = None, padding: Pair = None, locations: ArrayLike | None = None
    ) -> Floats:
        """The descriptors of all windows, row by row, or of those at `locations`, joined end to end."""
        hog, planes = self._hog, _planes(img)
        stride, pad = self._stride_and_padding(winStride, padding, self.cellSize)
        pixels = np.pad(planes, [(0, 0), *((side + BORDER,) * 2 for side in pad[::-1])], "reflect")
        room = np.subtract(pixels.shape[:0:-1], 2 * BORDER) - hog.window
        if (corners := _locations(locations)) is not None:
            result = np.zeros((len(corners), hog.length), np.float32)
            for index, (x, y) in enumerate(corners + pad):
                if 0 <= x <= room[0] and 0 <= y <= room[1]:
                    result[index] = hog.describe(pixels[:, y:, x:][:, : hog.window[1] + 2, : hog.window[0] + 2])
            return result.ravel()
        if room.min() < 0:
            return np.empty(0, np.float32)
        step = math.gcd(stride[0], hog.block_stride[0]), math.gcd(stride[1], hog.block_stride[1])
        blocks = hog.block_map(np.append(pixels, np.zeros(SLACK, np.uint8)), pixels.shape, step)
        corners = np.mgrid[: room[1] + 1 : stride[1], : room[0] + 1 : stride[0]].reshape(2, -1)[::-1].T
        return hog.gather(blocks, step, corners).ravel()

    def detect(
        self,
        img: Any,
        hitThreshold: float = 0,
        winStride: Pair = None,
        padding: Pair = None,
        searchLocations: ArrayLike | None = None,
    ) -> tuple[ArrayOrEmpty, ArrayOrEmpty]:
        """The top left corner and the margin of each window, at the image's own size, that reaches the threshold."""
        svm, planes, threshold = self._detector(), _planes(img), check_number("hitThreshold", hitThreshold, -math.inf)
        stride, pad = self._stride_and_padding(winStride, padding, self.cellSize)
        if (corners := _locations(searchLocations)) is None:
            rects, margins, _ = hog_preset.raw_rects(planes, svm, threshold, stride, pad, [1.0])
            return or_empty(rects[:, :2].copy()), or_empty(margins)
        corners = corners[((corners + pad >= 0) & (corners + svm.hog.window - pad <= planes.shape[:0:-1])).all(axis=1)]
        descriptors = self.compute(img, winStride, padding, corners).reshape(-1, svm.hog.length)[: len(corners)]
        margins = descriptors.astype(np.float64) @ svm.weights + svm.bias
        return or_empty(corners[margins >= threshold].astype(np.int32)), or_empty(margins[margins >= threshold])

    def detectMultiScale(
        self,
        img: Any,
        hitThreshold: float = 0,
        winStride: Pair = None,
        padding: Pair = None,
        scale: float = 1.05,
        groupThreshold: float = 2.0,
        useMeanshiftGrouping: bool = False,
    ) -> tuple[ArrayOrEmpty, ArrayOrEmpty]:
        """int32 rows of `x, y, width, height` for a grey or BGR image, and the margin of each."""
        svm, planes, threshold = self._detector(), _planes(img), check_number("hitThreshold", hitThreshold, -math.inf)
        stride, pad = self._stride_and_padding(winStride, padding, self.blockStride)
        size = planes.shape[2], planes.shape[1]
        scales = hog_preset.scales(size, self.winSize, check_number("scale", scale, 0, 1e6), self.nlevels)
        least = check_number("groupThreshold", groupThreshold, -math.inf)
        raw = hog_preset.raw_rects(planes, svm, threshold, stride, pad, scales)
        rects, margins = hog_preset.merged(*raw, least, self.winSize if useMeanshiftGrouping else None, size)
        return or_empty(rects), or_empty(margins)

    def _detector(self) -> HogSvm:
        if self._svm is None:
            raise SlidewinError("the HOGDescriptor has no weights; call setSVMDetector first")
        return self._svm

    def _stride_and_padding(self, stride: Pair, padding: Pair, default: Size) -> tuple[Size, Size]:
        """OpenCV rounds the padding up to the grid of its blocks, as if that were a power of two."""
        steps = default if stride is None or not any(stride) else check_pair("winStride", stride, 1, _MOST)
        sides = (0, 0) if padding is None else check_pair("padding", padding, -_MOST, _MOST)
        grid = map(math.gcd, steps, self.blockStride)
        x, y = ((max(side, 0) + step - 1) & -step for side, step in zip(sides, grid, strict=True))
        return steps, (x, y)


def _planes(image: Any) -> NDArray[np.uint8]:
    return to_planes(check_image(image, (1, 3)), None)


def _locations(points: ArrayLike | None) -> NDArray[np.int64] | None:
    return None if points is None or np.size(points) == 0 else np.array(points, np.int64).reshape(-1, 2)

"""A PyTorch crop classifier as the scorers of a scan."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.detections import DEFAULT_LABEL
from slidewin.core.errors import SlidewinError, check_choice, check_pair, check_whole
from slidewin.core.pixels import to_planes
from slidewin.core.protocols import Hits, Strips
from slidewin.core.threads import get_threads
from slidewin.models.score_maps import hits_in_maps
from slidewin.models.scores import logistic
from slidewin.neural.dense import DenseGraph
from slidewin.neural.torch_runtime import torch_on

Floats = NDArray[np.float32]

_PASS_PIXELS = 250_000  # Of the image in one dense pass, and of all crops in one batch.
_TOLERANCE = 1e-4

_log = logging.getLogger(__name__)


class Convolutional(Sequence[Any]):
    """Scores every window of a level in one pass, by turning a classifier's fully connected layers into convolutions.

    The conversion is checked against crops. A network that pads, or that cannot be converted, is scored exactly, in
    batches of crops. It is a sequence with a scorer for each class but the background, which is how a `Scan` takes it.

    Args:
        classifier: a module from `(n, bands, h, w)` floats to `(n, outputs)`. It is copied.
        classes: a name for each output. By default their numbers, or "object" for a single class.
        background: the output to leave out, by name or number, or None. By default the one named "background", or
            else the first of several.
        mean, std: what is subtracted from values of 0 to 1, and what they are then divided by, for all or each band.
        outputs: "logits", "probabilities", or "auto" to tell. Logits get a softmax, or if there is one a sigmoid.
        approximate: make the dense pass even though padding makes it differ from the crops.

    Attributes:
        is_dense: whether it makes the dense pass.
    """

    def __init__(
        self,
        classifier: Any,
        window: tuple[int, int],
        classes: Sequence[str] | None = None,
        *,
        background: int | str | None = "auto",
        mean: Any = 0.0,
        std: Any = 1.0,
        outputs: str = "auto",
        approximate: bool = False,
    ) -> None:
        self.window = check_pair("window", window, 1, limits.MAX_WINDOW_SIDE)
        check_choice("outputs", outputs, ("auto", "logits", "probabilities"))
        with torch_on(None, get_threads()) as (torch, _):
            if not isinstance(classifier, torch.nn.Module):
                raise SlidewinError(f"a {type(classifier).__name__} is not a PyTorch module; for a function use Crops")
            self._module = copy.deepcopy(classifier).float().eval()
        self._device = next(self._module.parameters(), torch.empty(0)).device
        self._mean, self._std = (np.array(each, np.float32).reshape(-1, 1, 1) for each in (mean, std))
        probe, raw = self._probed()
        self._graph = self._converted(probe, approximate)
        self.is_dense, count = self._graph is not None, raw.shape[1]
        sums_to_one = count > 1 and np.allclose(raw.sum(axis=1), 1, atol=1e-3) and raw.min() >= 0
        self._is_squashed = outputs == "probabilities" or (outputs == "auto" and (sums_to_one or self._ends_in_sigmoid))
        self._scorers = [_ClassScorer(self, *each) for each in _foreground(classes, count, background)]

    def __len__(self) -> int:
        return len(self._scorers)

    def __getitem__(self, index: Any) -> Any:
        return self._scorers[index]

    def score_map(self, image: NDArray[np.uint8], stride: int) -> Floats:
        """The `(rows, columns, outputs)` probabilities of the windows in a grey or RGB array."""
        return self.score_planes(to_planes(image, self.bands), check_whole("stride", stride, 1))

    def score_crops(self, crops: NDArray[np.uint8]) -> Floats:
        """The `(n, outputs)` probabilities of `(n, bands, h, w)` crops."""
        return self._probabilities(self._raw_crops(crops))

    def score_planes(self, planes: NDArray[np.uint8], stride: int) -> Floats:
        """`score_map` for `(bands, h, w)` planes."""
        if planes.shape[1] < self.window[1] or planes.shape[2] < self.window[0]:
            return np.empty((0, 0, self._outputs), np.float32)
        return self._probabilities(self._raw_map(planes, stride, self._graph))

    def _probabilities(self, raw: Floats) -> Floats:
        if self._is_squashed:
            return raw
        if raw.shape[-1] == 1:
            return logistic(raw)
        odds = np.exp(raw - raw.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))

    def _tensor(self, torch: Any, pixels: NDArray[np.uint8]) -> Any:
        return torch.from_numpy(np.ascontiguousarray((pixels / np.float32(255) - self._mean) / self._std)).to(
            self._device
        )

    def _raw_crops(self, crops: NDArray[np.uint8]) -> Floats:
        with torch_on(None, get_threads()) as (torch, _):
            return np.asarray(self._module(self._tensor(torch, crops)).reshape(len(crops), -1).cpu().numpy())

    def _raw_map(self, planes: NDArray[np.uint8], stride: int, graph: DenseGraph | None) -> Floats:
        width, height = self.window
        windows = sliding_window_view(planes, (len(planes), height, width))[0, ::stride, ::stride]
        rows, columns = windows.shape[:2]
        result = np.empty((rows, columns, self._outputs), np.float32)
        if graph is None:
            for first in range(0, rows * columns, batch := max(_PASS_PIXELS // (width * height), 8)):
                places = np.divmod(np.arange(first, min(first + batch, rows * columns)), columns)
                result[places] = self._raw_crops(windows[places])
            return result
        side = max(int(_PASS_PIXELS**0.5), 2 * max(self.window)) // stride + 1
        with torch_on(None, get_threads()) as (torch, _):
            for top, left in ((top, left) for top in range(0, rows, side) for left in range(0, columns, side)):
                part = planes[None, :, top * stride :, left * stride :]
                part = self._tensor(torch, part[..., : (side - 1) * stride + height, : (side - 1) * stride + width])
                values = graph.run(part.contiguous(memory_format=torch.channels_last), stride)
                result[top : top + side, left : left + side] = values.permute(1, 2, 0).cpu().numpy()
        return result

    def _probed(self) -> tuple[NDArray[np.uint8], Floats]:
        """Find the bands that the classifier takes. Returns planes a little larger than a window, and some outputs."""
        (width, height), problem = self.window, None
        for self.bands in (3, 1):
            probe = np.random.default_rng(0).integers(256, size=(self.bands, height + 4, width + 4), dtype=np.uint8)
            try:
                raw = self._raw_crops(np.stack([probe[:, :height, :width], probe[:, 4:, 4:] // 3]))
            except Exception as error:  # A user's forward may raise anything.
                problem = problem or error
            else:
                self._outputs = raw.shape[1]
                return probe, raw
        raise SlidewinError(f"the classifier does not take {width}×{height} crops, with that mean and std: {problem}")

    def _converted(self, probe: NDArray[np.uint8], approximate: bool) -> DenseGraph | None:
        self._ends_in_sigmoid = False
        try:
            with torch_on(None, get_threads()) as (torch, _):
                graph = DenseGraph(torch, self._module, self._tensor(torch, probe[None, :, 4:, 4:]))
            self._ends_in_sigmoid = graph.ends_in_sigmoid
            pairs = [[self._raw_map(probe, stride, each) for each in (graph, None)] for stride in (3, 4)]
        except Exception as error:  # Crops work for any network.
            _log.info("This network cannot be converted, so it is run on crops, which is slower (%s).", error)
            return None
        # Outputs may hardly vary with the input, so the error is measured against how much they do.
        if approximate or all(
            abs(a - b).max() <= min(_TOLERANCE, 0.01 * np.ptp(b, axis=(0, 1)).max()) + 4e-6 * abs(b).max()
            for a, b in pairs
        ):
            return graph
        _log.info(
            "A dense pass differs from this network's crops, as padding does, so it is run on crops. See approximate."
        )
        return None


@dataclass(frozen=True, eq=False)
class _ClassScorer:
    network: Convolutional
    output: int
    label: str

    @property
    def window(self) -> tuple[int, int]:
        return self.network.window

    @property
    def bands(self) -> int:
        return self.network.bands

    def judge(self, crops: NDArray[np.uint8]) -> Floats:
        return self.network.score_crops(crops)[:, self.output]

    def score(self, strips: Strips, threshold: float) -> Hits:
        def scores_of(strip: int, columns: int, rows: int, stride: int) -> Floats:
            if (key := (id(self.network), strip)) not in strips.shared:
                strips.shared[key] = self.network.score_planes(strips.planes(strip), stride)
            return np.asarray(strips.shared[key][:rows, :columns, self.output])

        return hits_in_maps(strips, threshold, scores_of)


def _foreground(classes: Sequence[str] | None, count: int, background: int | str | None) -> list[tuple[int, str]]:
    """The number and name of each output that is a class to find."""
    names = list(map(str, range(count) if classes is None else [classes] if isinstance(classes, str) else classes))
    if len(names) != count:
        raise SlidewinError(f"the classifier has {count} outputs, but {len(names)} classes are named; name each")
    if background == "auto":
        background = next((name for name in names if name.lower() == "background"), 0 if count > 1 else None)
    if isinstance(background, str):
        check_choice("background", background, names)
        background = names.index(background)
    skipped = None if background is None else check_whole("background", background, -count, count - 1) % count
    kept = [(index, name) for index, name in enumerate(names) if index != skipped]
    return [(kept[0][0], DEFAULT_LABEL)] if classes is None and len(kept) == 1 else kept

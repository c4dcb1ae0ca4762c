"""Fits the weights of an `AnchorModel` with PyTorch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.models.anchors import BOX, CLASSES, LAYERS, OBJECTNESS, Floats
from slidewin.neural.torch_runtime import torch_on

Batch = tuple[Floats, Floats, Floats, NDArray[np.int64], Floats]
"""Pictures; the nearness, boxes and classes of `anchoring.Targets`; and how much each cell counts."""

_RATE, _DECAY, _WARM_UP = 6e-3, 0.05, 0.05
_FIRST_ODDS = -4.5  # Nearly every place is background.
_THREADS = 2  # Sums depend on how they are divided, so this does not follow the thread count.


def fit_network(
    batch: Callable[[], Batch], outputs: tuple[int, int], done: Callable[[int], float], seed: int, gpu: int | None
) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
    """The weights and biases for so many anchors and classes, after steps until `done(steps)` reaches 1."""
    with torch_on(gpu, _THREADS) as (torch, device), torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        nn, widths, (anchors, classes) = torch.nn, [3, *(layer[0] for layer in LAYERS)], outputs
        blocks = [
            nn.Sequential(
                nn.Conv2d(old, new, 3, stride, dilation, dilation, bias=False), nn.BatchNorm2d(new), nn.ReLU()
            )
            for old, (new, stride, dilation) in zip(widths, LAYERS, strict=False)
        ]
        head = nn.Conv2d(widths[-1], anchors * (5 + classes), 1)
        head.weight.data *= 0.1
        head.bias.data.zero_().view(anchors, -1)[:, OBJECTNESS] = _FIRST_ODDS
        whole = nn.ModuleList([*blocks, head]).to(device, memory_format=torch.channels_last)
        optimiser, steps = torch.optim.AdamW(whole.parameters(), weight_decay=_DECAY), 0
        while (share := done(steps)) < 1:
            optimiser.param_groups[0]["lr"] = (
                _RATE * min(share / _WARM_UP + 0.01, 1) * (1 + math.cos(math.pi * share)) / 2
            )
            values, *targets = (torch.from_numpy(each).to(device) for each in batch())
            values = values.contiguous(memory_format=torch.channels_last)
            for block in blocks:
                new = block(values)
                values = values + new if new.shape == values.shape else new
            optimiser.zero_grad()
            _loss(torch, head(values).unflatten(1, (anchors, -1)).movedim(2, -1), *targets).backward()
            nn.utils.clip_grad_norm_(whole.parameters(), 10)
            optimiser.step()
            steps += 1
        fused = [*(nn.utils.fuse_conv_bn_eval(*block.eval()[:2]) for block in blocks), head]
        weights, biases = (
            [getattr(layer, name).detach().cpu().numpy().copy() for layer in fused] for name in ("weight", "bias")
        )
    return tuple(weights), tuple(biases)


def _loss(torch: Any, output: Any, nearness: Any, boxes: Any, classes: Any, counted: Any) -> Any:
    """A focal loss that forgives places near an object (Law and Deng, 2018), and the errors of boxes and classes."""
    functional, logits, is_object, learns = torch.nn.functional, output[..., OBJECTNESS], nearness >= 1, classes >= 0
    chance = logits.sigmoid()
    missed = (1 - chance) ** 2 * functional.softplus(-logits)
    false = (1 - nearness) ** 4 * chance**2 * functional.softplus(logits) * counted[:, None]
    objectness = torch.where(is_object, missed, false).sum() / is_object.sum().clamp(min=4)
    rows, weights = output[learns], nearness[learns]
    errors = (rows[:, BOX] - boxes[learns]).abs() @ rows.new_tensor([0.5, 0.5, 2, 2])
    errors = errors + functional.cross_entropy(rows[:, CLASSES], classes[learns], reduction="none")
    return objectness + (errors * weights).sum() / weights.sum().clamp(min=4)

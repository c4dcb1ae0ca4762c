"""Crop classifiers as dense scans. These need PyTorch, which `make test-all` installs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slidewin as sw

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


class Article(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.drop = nn.Conv2d(3, 16, 5), nn.Dropout()
        self.first, self.second, self.last = nn.Linear(400, 400), nn.Linear(400, 400), nn.Linear(400, 4)

    def forward(self, crops):
        values = functional.max_pool2d(functional.relu(self.conv(crops)), 2)
        values = self.drop(self.first(values.view(values.size(0), -1)).relu())
        return functional.softmax(self.last(self.second(values).relu() * 9), dim=-1)


def noise(*shape):
    return np.random.default_rng(1).integers(256, size=shape, dtype=np.uint8)


def by_crops(module, image, window, stride):
    crops = np.lib.stride_tricks.sliding_window_view(np.atleast_3d(image), window[::-1], (0, 1))[::stride, ::stride]
    with torch.no_grad():
        return module.eval()(torch.tensor(crops.reshape(-1, *crops.shape[2:])) / 255).reshape(*crops.shape[:2], -1)


@pytest.mark.parametrize(("side", "stride", "cells"), [(16, 2, 2), (28, 2, 8), (28, 1, 15), (29, 3, 6), (600, 4, 147)])
def test_the_articles_network(side, stride, cells):
    torch.manual_seed(0)
    module, image = Article(), noise(side, side, 3)
    network = sw.Convolutional(module, (14, 14))
    assert network.is_dense
    assert module.training
    scores = network.score_map(image, stride)
    assert scores.shape == (cells, cells, 4)
    np.testing.assert_allclose(scores, by_crops(module, image, (14, 14), stride), atol=1e-4)


LAYERS = {
    "conv": lambda: nn.LazyConv2d(5, (3, 2)),
    "strided": lambda: nn.LazyConv2d(4, 3, 2),
    "dilated": lambda: nn.LazyConv2d(4, 2, dilation=2, bias=False),
    "max": lambda: nn.MaxPool2d(2),
    "overlapping": lambda: nn.MaxPool2d(3, 2),
    "mean": lambda: nn.AvgPool2d(2),
    "norm": nn.LazyBatchNorm2d,
    "gelu": nn.GELU,
    "relu": lambda: nn.ReLU(inplace=True),
}


@settings(max_examples=40)
@given(
    names=st.lists(st.sampled_from(list(LAYERS)), max_size=3),
    stride=st.integers(1, 9),
    bands=st.sampled_from([1, 3]),
    pooled=st.booleans(),
)
def test_random_architectures(names, stride, bands, pooled):
    torch.manual_seed(stride)
    body = [nn.Conv2d(bands, 4, 2), *(LAYERS[name]() for name in names), *[nn.AdaptiveAvgPool2d(1)] * pooled]
    module = nn.Sequential(*body, nn.Flatten(), nn.LazyLinear(7), nn.BatchNorm1d(7), nn.Tanh(), nn.Linear(7, 3))
    module(torch.rand(4, bands, 21, 26))
    network, image = sw.Convolutional(module, (26, 21)), noise(33, 45, bands).squeeze()
    assert network.is_dense
    np.testing.assert_allclose(
        network.score_map(image, stride), by_crops(module, image, (26, 21), stride).softmax(2), atol=1e-4
    )


def test_padding_is_scored_on_crops_unless_asked():
    torch.manual_seed(0)
    module, image = (
        nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.Flatten(), nn.Linear(256, 1), nn.Sigmoid()),
        noise(20, 20, 3),
    )
    exact, rough = sw.Convolutional(module, (8, 8)), sw.Convolutional(module, (8, 8), approximate=True)
    assert (exact.is_dense, rough.is_dense) == (False, True)
    np.testing.assert_allclose(exact.score_map(image, 2), by_crops(module, image, (8, 8), 2), atol=1e-5)
    assert 1e-4 < abs(rough.score_map(image, 2) - exact.score_map(image, 2)).max() < 0.2


def colours():
    """Logits of red, of green, and of neither, for values from -1 to 1."""
    layer = nn.Linear(3, 3)
    layer.weight.data, layer.bias.data = torch.tensor([[9.0, -9, 0], [-9, 9, 0], [0, 0, 0]]), torch.tensor([0, 0, 15.0])
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), layer)


def test_several_classes_in_a_scan_and_on_proposals():
    image = np.zeros((80, 120, 3), np.uint8)
    image[8:24, 16:32, 0] = image[40:56, 80:96, 1] = 255
    network = sw.Convolutional(colours(), (16, 16), ["red", "green", "Background"], mean=0.5, std=[0.5] * 3)
    found = sw.detect(sw.Scan(network, max_size=16), image)
    assert sorted((label, box) for box, _, label in found) == [("green", [80, 40, 96, 56]), ("red", [16, 8, 32, 24])]
    assert sw.detect(sw.Proposals(network), image).counts() == {"red": 1, "green": 1}
    assert sw.Scan(sw.Convolutional(colours(), (16, 16), background=-1)).classes == ("0", "1")


def test_what_does_not_fit_is_named():
    with pytest.raises(sw.SlidewinError, match="does not take 20×20"):
        sw.Convolutional(Article(), (20, 20))
    with pytest.raises(sw.SlidewinError, match="4 outputs, but 2"):
        sw.Convolutional(Article(), (14, 14), ["a", "b"])

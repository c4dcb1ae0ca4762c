"""Each family of features, against sums over pixels."""

import naive
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.signal import correlate

from slidewin.features import gabor
from slidewin.models.nodes import SUM_TAPS
from slidewin.training.families import FAMILIES
from slidewin.training.pools import MIN_CELLS, Pool
from slidewin.training.trees import by_value

CELL, CELLS = 2, (12, 9)


def drawn(name, bands=1, count=60):
    """Some features, a crop, and their values there."""
    rng, pool = np.random.default_rng(0), Pool.of((name,), bands, CELL, CELLS)
    noise = rng.normal(size=(2, bands, *pool.planes.window(CELLS)[::-1]))
    crops = (128 + 250 * gaussian_filter(noise, 1, axes=(2, 3))).clip(0, 255).astype(np.uint8)
    taps = pool.draw(count, rng)[0].astype(int)
    rows = pool.planes.of_crops(crops).view(np.uint8).reshape(2, -1)
    return pool, taps, crops[1], pool.evaluate(taps, by_value(pool, [(rows, np.arange(2))]))[:, 1]


def rects(taps):
    """The plane, rectangle and weight that each four taps stand for."""
    return [(a[0], (*a[1:3], b[1] - a[1], c[2] - a[2]), a[3]) for a, b, c, _ in taps.reshape(-1, 4, 4) if a[3]]


def contrast(pixels):
    inner = pixels[1:-1, 1:-1]
    return np.floor(inner.std() * inner.size) + 1


@pytest.mark.parametrize("name", ["", "-tilted", "-disjoint", "-diagonal", "-asymmetric", "-weighted"])
@pytest.mark.parametrize("bands", [1, 2])
def test_haar_rectangles(name, bands):
    pool, features, crop, values = drawn("haar" + name, bands)
    for taps, value in zip(features, values, strict=True):
        pixels = crop[taps[SUM_TAPS, 0] - pool.planes.places["contrast"].start].astype(int)
        sums = [
            [
                weight * naive.rect_sum(each[None], np.multiply(rect, CELL), name == "-tilted")[0]
                for each in (pixels, pixels * 0 + 1)
            ]
            for _, rect, weight in rects(taps[:SUM_TAPS])
        ]
        total, on_flat = np.sum(sums, axis=0)
        assert value == pytest.approx(total / contrast(pixels), rel=1e-3)
        assert on_flat == 0 or name == "-weighted"
        assert len(sums) in {"-disjoint": [2], "-diagonal": [4], "-weighted": [3]}.get(name, [2, 3])


@pytest.mark.parametrize("name", ["haar-rotated", "haar-polygon"])
def test_polygons(name):
    _, features, crop, values = drawn(name)
    fine = 16  # Each cell's sum is spread over this many points each way.
    spread = np.kron(crop[0].reshape(CELLS[1], CELL, -1, CELL).sum(axis=(1, 3)), np.ones((fine, fine))) / fine**2
    y, x = (np.indices(spread.shape) + 0.5) / fine
    for taps, value in zip(features, values, strict=True):
        cover = np.zeros(spread.shape)
        for (_, x0, y0, _), (_, x1, y1, weight) in taps[:SUM_TAPS].reshape(-1, 2, 4):
            if weight:  # Each edge covers what is to its left, and going up takes that away.
                left = (1 + np.sign(x0 + (y - y0) * (x1 - x0) / (y1 - y0) - x)) / 2
                cover += weight * (1 if x0 == x1 else 4) * left * (np.sign(y1 - y) - np.sign(y0 - y)) / 2
        assert value == pytest.approx((cover * spread).sum() / contrast(crop[0]), abs=2e-3)
        assert cover.sum() == pytest.approx(0, abs=1e-6)
        assert cover.any()


def test_lbp():
    _, features, crop, values = drawn("lbp")
    cells = [np.append(taps[0, 1:3], taps[5, 1:3] - taps[0, 1:3]) * CELL for taps in features]
    assert values.tolist() == [naive.lbp(crop.astype(int), cell)[0] for cell in cells]


@pytest.mark.parametrize("name", ["hog", "hoog", "channel-sums"])
def test_sums_of_channels(name):
    pool, features, crop, values = drawn(name)
    planes = Pool.of(("channels",), 1, CELL, CELLS).planes.of_crops(crop[None])[0].swapaxes(0, 1).astype(int)
    np.testing.assert_allclose(planes[1:], naive.channels(crop[0], CELL), atol=2.6)

    def total(taps):
        first = pool.planes.places["sums"].start
        return sum(weight * naive.rect_sum(planes[None, plane - first], rect)[0] for plane, rect, weight in rects(taps))

    np.testing.assert_allclose(
        values, [total(taps[:SUM_TAPS]) / (total(taps[SUM_TAPS:]) + 1) for taps in features], 1e-5
    )


@pytest.mark.parametrize("name", ["channels", "gabor"])
def test_differences_of_cells(name):
    _, features, crop, values = drawn(name)
    sums = crop[0, 1:-1, 1:-1].reshape(CELLS[1] + 4, CELL, -1, CELL).sum(axis=(1, 3))
    planes = np.array([16 * np.abs(correlate(sums, each, "valid")) ** 0.5 for each in gabor.FILTERS])
    if name == "channels":
        planes = np.pad(naive.channels(crop[0], CELL), [(1, 0), (0, 0), (0, 0)])
    expected = [sum(weight * planes[plane, y, x] for plane, x, y, weight in taps) for taps in features]
    np.testing.assert_allclose(values, expected, atol=3)


def test_fitted_weights_are_fishers():
    rng, pool = np.random.default_rng(0), Pool.of(("haar-weighted",), 1, CELL, (6, 6))
    crops, signs = rng.integers(200, size=(992, 1, 12, 12), dtype=np.uint8), rng.choice(np.float32([-1, 1]), 992)
    crops[signs > 0, :, :, 4:8] += 30
    taps = np.zeros((1, 20, 4), np.int16)
    taps[0, :12] = [(0, x + 2 * (k % 2), 6 * (k // 2), [1, -1, -1, 1][k]) for x in (0, 2, 4) for k in range(4)]
    values = by_value(pool, [(pool.planes.of_crops(crops).view(np.uint8).reshape(992, -1), np.arange(992))])
    weights = pool.fit_weights(taps, values, np.stack([signs, abs(signs)], axis=1))[0, :12:4, 3]
    assert weights[1] == 32
    assert abs(weights[[0, 2]]).max() <= 3


@pytest.mark.parametrize("cells", [(MIN_CELLS, MIN_CELLS), (40, 20), (MIN_CELLS, 90)])
def test_every_family_fits_any_window(cells):
    pool = Pool.of(tuple(FAMILIES), 4, 2, cells)
    taps, _ = pool.draw(1000, np.random.default_rng(1))
    assert len(np.unique(taps, axis=0)) > 500
    assert ((taps[..., :3] >= 0) & (taps[..., :3] < (pool.planes.count, *pool.planes.points(cells)))).all()

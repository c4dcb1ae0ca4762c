"""The kernels of trained cascades, each against its slow twin."""

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, map_coordinates

import slidewin as sw
from slidewin.core.warp import warp
from slidewin.features import channels
from slidewin.features.planes import Planes
from slidewin.models.boosted import MOVE_UNIT, Boosted
from slidewin.models.forest import ACCEPT, ASIDE, LOWEST, REJECT, Forest, chain
from slidewin.training import splits
from slidewin.training.families import FAMILIES
from slidewin.training.pools import Pool
from slidewin.training.trees import by_value, leaf_numbers, trees_of

SEEDS = st.integers(0, 10**6)


def texture(rng, *shape):
    """Smooth shapes, with some pixels at the ends of the range."""
    smooth = gaussian_filter(rng.normal(size=shape), 1.5, axes=(-2, -1))
    return (128 + smooth * rng.uniform(50, 1500) + rng.normal(0, 3, shape)).clip(0, 255).astype(np.uint8)


@given(seed=SEEDS, cell=st.sampled_from([2, 4]), bands=st.integers(1, 5), columns=st.integers(1, 40))
def test_channels(seed, cell, bands, columns):
    planes = Planes(bands, cell)
    crops = texture(np.random.default_rng(seed), 2, bands, *planes.window((columns, 3))[::-1])
    values, crop = planes.of_crops(crops)[1].swapaxes(0, 1), crops[1].astype(int)
    greys = [(crop[0] + 2 * crop[1] + crop[2] + 2) // 4, *crop[3:]] if bands >= 3 else crop
    expected = [np.zeros((3, columns)), *(plane for grey in greys for plane in naive.channels(grey, cell))]
    for band in (0, 2) if bands >= 3 else ():
        inside = (crop[band] - greys[0])[planes.border : -planes.border, planes.border : -planes.border]
        expected.append((64 + inside.reshape(3, cell, columns, cell).mean(axis=(1, 3)) / 2).clip(0, 127))
    np.testing.assert_allclose(values, expected, atol=2.6)


def test_an_edge_fills_only_the_orientations_beside_its_own():
    y, x = np.mgrid[:12, :12]
    for degrees, wanted in ((0, [3]), (90, [0]), (45, [4, 5]), (135, [1, 2])):
        ramp = (
            128
            + 7 * np.rint(x * np.cos(np.radians(degrees)) * 1.4)
            + 7 * np.rint(y * np.sin(np.radians(degrees)) * 1.4)
        )
        values = Planes(1, 2).of_crops((ramp - ramp.min()).astype(np.uint8)[None, None])[
            0, 0, 2 + channels.MAGNITUDE :, 0
        ]
        assert set(np.argsort(-values)[: len(wanted)]) == set(wanted)


def random_forest(rng, pool, trees, depth, outputs, stages):
    marks = rng.integers(-150, 30, (len(stages), outputs), np.int16)
    taps = rng.permutation(pool.draw(trees * depth, rng)[0])[: trees * depth].reshape(trees, depth, -1, 4)
    thresholds = rng.normal(0, 10 if pool.planes.is_narrow else 0.1, (trees, depth)).astype(np.float32)
    subsets = rng.integers(256, size=(trees, depth, 0 if pool.planes.is_narrow else 32), dtype=np.uint8)
    return Forest(
        taps, thresholds, subsets, rng.integers(-127, 128, (trees, outputs, 2**depth), np.int8), stages, marks
    )


STAGES = {
    "soft": chain([2, 5, 9]),
    "shared": chain([2, 5, 9]),
    "classic": chain([2, 5, 9], 0),
    "tree": np.int32(
        [[2, 0, 1, 3], [3, 128, 2, 3], [5, 256, 4, REJECT], [7, 0, 4, REJECT], [9, ASIDE, ACCEPT, REJECT]]
    ),
}


@settings(max_examples=50)
@given(
    seed=SEEDS,
    cell=st.sampled_from([2, 4]),
    stride=st.integers(1, 6),
    depth=st.integers(1, 4),
    kind=st.sampled_from(list(STAGES)),
    families=st.sampled_from([("channels",), ("haar", "lbp", "haar-tilted", "haar-rotated"), tuple(FAMILIES)]),
)
def test_a_scanned_window_scores_as_it_does_alone(seed, cell, stride, depth, kind, families):
    rng, pool = np.random.default_rng(seed), Pool.of(families, 1, cell, (7, 6))
    forest = random_forest(rng, pool, 9, depth, 3 if kind == "shared" else 1, STAGES[kind])
    mover = random_forest(rng, pool, 2, depth, 4, chain([2]))
    mover.marks[:] = LOWEST
    scorers = [Boosted(pool.planes, pool.cells, forest, 1.0, mover, k, str(k)) for k in range(forest.outputs)]
    width, height = scorers[0].window
    image = texture(rng, height + stride, width + 37 * min(cell, stride))
    found = sw.Scan(scorers, stride=stride, max_size=width).windows(image, -100)

    windows = np.lib.stride_tricks.sliding_window_view(image, (height, width))[::stride, ::stride]
    rows = pool.planes.of_crops(windows.reshape(-1, 1, height, width))
    values = by_value(pool, [(rows.view(np.uint8).reshape(len(rows), -1), np.arange(len(rows)))])
    judged, moved = ([leaf_numbers(values, pool, tree) for tree in trees_of(each)] for each in (forest, mover))
    expected = []
    for index, (row, column) in enumerate(np.ndindex(windows.shape[:2])):
        moves = [naive.forest_score(mover, np.array(moved)[:, index], side) * MOVE_UNIT for side in range(4)]
        box = np.array([column, row] * 2) * stride + (np.array(moves) + (0, 0, 1, 1)) * (width, height, width, height)  # noqa: RUF005
        for output in range(forest.outputs):
            if (total := naive.forest_score(forest, np.array(judged)[:, index], output)) is not None and total >= -100:
                expected.append((str(output), total, *box.round(4)))
    assert sorted((label, score, *np.round(box, 4)) for box, score, label in found) == sorted(expected)


@given(seed=SEEDS, reflect=st.booleans(), height=st.integers(1, 30))
def test_warp(seed, reflect, height):
    rng = np.random.default_rng(seed)
    planes, maps = texture(rng, 2, height, 25), rng.normal(0, [1, 1, 30], (3, 2, 3))
    y, x = np.mgrid[:6, :9] + 0.5
    for crop, matrix in zip(warp(planes, maps, (9, 6), reflect), maps, strict=True):
        places = np.tensordot(matrix, [x - 4.5, y - 3, np.ones_like(x)], 1)[::-1] - 0.5
        expected = [
            map_coordinates(plane * 1.0, places, order=1, mode="mirror" if reflect else "nearest") for plane in planes
        ]
        np.testing.assert_allclose(crop, expected, atol=1.5)


@given(seed=SEEDS, outputs=st.integers(1, 3), criterion=st.sampled_from([splits.SQUARES, splits.ROOTS, splits.ERRORS]))
def test_the_split_search(seed, outputs, criterion):
    rng = np.random.default_rng(seed)
    table, groups = (
        rng.integers(splits.BINS, size=(7, 200), dtype=np.uint8),
        rng.integers(8 * outputs, size=200, dtype=np.int32),
    )
    weights = rng.random(200, np.float32)
    terms = np.stack([weights * rng.choice(np.float32([-1, 1]), 200), weights], axis=1)

    def gain(feature, cut):
        g, h = (np.bincount(2 * groups + (table[feature] > cut), column, 16 * outputs) for column in terms.T)
        return [g**2 / (h + 0.1), h + 0.1 - np.sqrt((h + 0.1) ** 2 - g**2), abs(g)][criterion].sum()

    features = np.array([5, 0, 3, 6, 2])
    for feature, best, cut in zip(
        features, *splits.best_splits(table, features, groups, terms, outputs, criterion, 0.1), strict=True
    ):
        assert best == pytest.approx(max(gain(feature, each) for each in range(splits.BINS - 1)), rel=1e-3)
        assert best == pytest.approx(gain(feature, cut), rel=1e-3)


@given(seed=SEEDS)
def test_quantising_keeps_the_order_and_tells_the_edges(seed):
    values = np.random.default_rng(seed).normal([[5], [-900]], [[0.01], [40]], (2, 64)).astype(np.float32)
    bins, scales = np.empty((2, 64), np.uint8), np.empty((2, 2), np.float32)
    splits.quantise(values, bins, scales)
    np.testing.assert_allclose(
        bins, np.floor((values - scales[:, :1]) / scales[:, 1:]).clip(0, splits.BINS - 1), atol=1
    )
    assert (np.ptp(bins, axis=1) > 15).all()

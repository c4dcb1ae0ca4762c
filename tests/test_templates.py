import csv
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, map_coordinates
from skimage.feature import match_template
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import slidewin as sw
from slidewin.core.source import ArraySource
from slidewin.matching.pattern import Pattern, Shrunk
from slidewin.matching.refining import Refiner

SEEDS = st.integers(0, 10**6)


def icon(size=48, colour=(220, 60, 40, 255)):
    """A flag on a pole, on a transparent ground."""
    picture = Image.new("RGBA", (192, 192))
    pen = ImageDraw.Draw(picture)
    pen.rounded_rectangle([8, 8, 184, 184], 50, fill=(240, 240, 230, 255))
    pen.line([55, 30, 55, 165], fill=(20, 20, 20, 255), width=12)
    pen.polygon([62, 35, 160, 60, 62, 100], fill=colour)
    pen.ellipse([110, 120, 150, 160], fill=(30, 90, 200, 255))
    return picture.resize((size, size), Image.Resampling.LANCZOS)


def pasted(photo, copies):
    """The photo with `(picture, x, y, angle)` copies, each about its centre."""
    scene = Image.fromarray(photo).convert("RGBA")
    for picture, x, y, angle in copies:
        layer = Image.new("RGBA", scene.size)
        layer.paste(picture, (x - picture.width // 2, y - picture.height // 2))
        scene.alpha_composite(layer.rotate(angle, Image.Resampling.BICUBIC, center=(x, y)))
    return np.asarray(scene.convert("RGB"))


def naive_scores(image, template, mask):
    image, template = np.atleast_3d(image).astype(float), np.atleast_3d(template)[mask].astype(float)
    template -= template.mean(axis=0)
    scores = np.zeros(np.subtract(image.shape[:2], mask.shape) + 1)
    for y, x in np.ndindex(scores.shape):
        window = image[y : y + mask.shape[0], x : x + mask.shape[1]][mask]
        if np.ptp(window, axis=0).any():
            window = window - window.mean(axis=0)
            scores[y, x] = (window * template).sum() / np.linalg.norm(window) / np.linalg.norm(template)
    return scores


@given(seed=SEEDS, height=st.integers(2, 20), width=st.integers(3, 20), colour=st.booleans(), masked=st.booleans())
def test_the_score_map_and_the_scan_equal_sums_over_pixels(seed, height, width, colour, masked):
    rng, bands = np.random.default_rng(seed), (3,) * colour
    image = rng.integers(256, size=(height + rng.integers(30), width + rng.integers(40), *bands), dtype=np.uint8)
    image[: height + 3, : width + 4] = 255
    template, mask = (
        rng.integers(256, size=(height, width, *bands), dtype=np.uint8),
        rng.random((height, width)) > 0.4 * masked,
    )
    mask[0, :3], template[0, 0], template[0, 1] = True, 0, 255
    scorer, expected = sw.Template(template, mask), naive_scores(image, template, mask)
    np.testing.assert_allclose(scorer.score_map(image), expected, atol=1e-4)
    found = sw.Scan(scorer, stride=2, max_size=max(width, height)).windows(image, -1)
    assert len(found) == expected[::2, ::2].size
    np.testing.assert_allclose(found.scores, expected[tuple(found.boxes[:, 1::-1].astype(int).T)], atol=1e-4)


@pytest.mark.parametrize("side", [16, 57, 270])
def test_the_score_map_equals_scikit_images(portrait_path, side):
    grey = sw.read_image(portrait_path)[..., 1]
    template = grey[60 : 60 + side, 150 : 150 + side]
    ours, theirs = sw.Template(template).score_map(grey), match_template(grey.astype(float), template.astype(float))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@given(seed=SEEDS)
def test_refining_finds_a_known_pose(seed):
    rng = np.random.default_rng(seed)
    image = (128 + 500 * gaussian_filter(rng.normal(size=(90, 90)), 2.5)).clip(0, 255).astype(np.uint8)
    pose = np.array([*rng.uniform(40, 50, 2), rng.uniform(-0.1, 0.3), rng.uniform(0, 6)])
    y, x = np.mgrid[:24, :30] + 0.5
    places = complex(*pose[:2]) + (x - 15 + 1j * (y - 12)) * np.exp(pose[2] - 1j * pose[3])
    template = map_coordinates(image * 1.0, [places.imag - 0.5, places.real - 0.5], order=1).round().astype(np.uint8)
    refiner = Refiner(Shrunk(Pattern(template[None], np.ones((24, 30), bool)), 1), np.array([[-1.0, 1], [-9, 9]]))
    start = np.append(pose + rng.uniform(-1, 1, 4) * (0.8, 0.8, 0.05, 0.05), 0)
    (found,) = refiner.refined(ArraySource(image[None]), start[None], 0.9, 0.01)
    assert (abs(found - [*pose, 1]) < (0.05, 0.05, 0.004, 0.004, 0.001)).all()


def test_a_shrunken_icon_is_not_taken_for_letters():
    ring, page = Image.new("L", (104, 104), 255), Image.new("L", (400, 120), 255)
    ImageDraw.Draw(ring).rounded_rectangle((22, 22, 82, 82), 8, outline=0, width=9)
    ImageDraw.Draw(page).text((5, 5), "Download good books\nOn 90 ODD doors", 0, font_size=17)
    page.paste(ring.reduce(5), (300, 60))
    templates = sw.Templates(ring.reduce(4), scales=(0.5, 2))
    assert len(sw.detect(templates, page, threshold=0.8)) > 1
    np.testing.assert_allclose(sw.detect(templates, page).boxes, [[300, 60, 321, 81]], atol=1)


def test_a_flat_template_is_refused(portrait):
    for flat in (np.full((20, 20), 7, np.uint8), Image.new("RGB", (20, 20), "red"), Image.new("RGBA", (9, 9), "red")):
        with pytest.raises(sw.SlidewinError, match="one flat colour"):
            sw.match(flat, portrait)


@pytest.mark.parametrize("template", [icon(), icon().convert("RGB")])
def test_flat_areas_give_finite_scores(template):
    image = pasted(np.full((150, 200, 3), 255, np.uint8), [(icon(), 60, 60, 0)])
    scores = sw.Template(template).score_map(image)
    assert (abs(scores) <= 1).all()
    assert scores[-1, -1] == 0
    assert (abs(sw.match(template, image, -1, scales=(0.8, 1.2)).scores) <= 1).all()


@pytest.mark.parametrize("exhaustive", [False, True])
def test_an_icon_at_four_sizes(portrait, exhaustive):
    scales = [0.75, 1.25, 1.5, 2]
    copies = [(icon(round(48 * scale)), 45 + 92 * index, 60 + 50 * index, 0) for index, scale in enumerate(scales)]
    found = sw.match(icon(), pasted(portrait, copies), scales=(0.5, 2), exhaustive=exhaustive)
    order = found.poses[:, 0].argsort()
    np.testing.assert_allclose(found.scales[order], scales, rtol=0.02)
    np.testing.assert_allclose(found.poses[order, :2], [copy[1:3] for copy in copies], atol=0.5)


def test_turned_copies(portrait):
    copies = [(icon(), 70 + 110 * index, 200, angle) for index, angle in enumerate((17, 90, 203))]
    found = sw.match(icon(), scene := pasted(portrait, copies), angles=(0, 360))
    np.testing.assert_allclose(found.angles[found.poses[:, 0].argsort()], [17, 90, 203], atol=1)
    np.testing.assert_allclose(found[abs(found.angles - 90) < 1].outlines[0, 0], [156, 224], atol=0.7)
    assert sw.match(icon(), scene, angles=(-170, -150)).angles == pytest.approx([-157], abs=1)
    copy = pickle.loads(pickle.dumps(found[::-1]))
    assert (copy, copy.poses.tolist()) == (found, found.poses.tolist())


@pytest.mark.parametrize("kind", ["noise", "hatching", "strokes"])
def test_fine_patterns_are_not_lost_by_shrinking(portrait, kind):
    rng, picture = np.random.default_rng(0), Image.new("L", (64, 64), 200)
    for _ in range(8):
        ImageDraw.Draw(picture).line(rng.integers(64, size=4).tolist(), fill=0)
    y, x = np.mgrid[:64, :64]
    hatching = 255 * np.where((x - 20) ** 2 + (y - 30) ** 2 < 500, (x + y) % 2, x % 2)
    template = np.asarray(
        {"noise": rng.integers(256, size=(64, 64)), "hatching": hatching, "strokes": picture}[kind], np.uint8
    )
    scene, corners = portrait[..., 1].astype(float), [(0, 0), (101, 35), (203, 122), (316, 236)]
    for left, top in corners:
        scene[top : top + 64, left : left + 64] = 0.6 * template + 40 + rng.normal(0, 6, (64, 64))
    found = sw.match(template, scene.clip(0, 255).astype(np.uint8), 0.9)
    np.testing.assert_allclose(sorted(found.boxes[:, :2].tolist()), corners, atol=0.3)


def test_slanted_neighbours_are_both_kept(portrait):
    bar = icon(96).resize((100, 16))
    assert len(sw.match(bar, pasted(portrait, [(bar, 150, 150, 45), (bar, 163, 163, 45)]), angles=(30, 60))) == 2


def test_names_colour_and_glyphs(portrait):
    green, glyph = icon(colour=(40, 200, 60, 255)), Image.new("RGBA", (30, 30))
    ImageDraw.Draw(glyph).line([4, 26, 15, 4, 26, 26, 8, 18], fill="black", width=3)
    scene = pasted(
        portrait,
        [
            (icon(), 60, 60, 0),
            (green, 60, 160, 0),
            (Image.new("RGBA", (40, 40), "pink"), 60, 250, 0),
            (glyph, 60, 250, 0),
        ],
    )
    found = sw.match({"red": icon(), "green": green, "a": glyph}, scene)
    assert found.labels[found.boxes[:, 1].argsort()].tolist() == ["red", "green", "a"]
    assert len(sw.match(icon(), sw.read_image(Image.fromarray(scene).convert("L")), 0.95)) >= 1
    assert not len(sw.match(icon(), scene[:20, :1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scales": (2, 1)}, "lowest and then"),
        ({"scales": 0}, "scales=0"),
        ({"angles": "all"}, "angles"),
        ({"mask": np.ones((3, 3))}, "make them alike"),
        ({"mask": np.zeros((48, 48))}, "nothing to match"),
    ],
)
def test_bad_options(portrait, options, message):
    with pytest.raises(sw.SlidewinError, match=message):
        sw.match(icon(), portrait, **options)


def test_the_command_line(command_line, tmp_path, portrait):
    icon().quantize().save("flag.png")
    Image.fromarray(pasted(portrait, [(icon(72), 100, 200, 30)])).save("a.png")
    options = "flag.png", "a.png", "--scales", "1:2", "--angles", "-45:45"
    assert "angle" in command_line("match", *options, "--draw", "out")[1]
    assert (tmp_path / "out" / "a.png").exists()
    (row,) = csv.DictReader(command_line("match", *options, "-o", "-")[1].splitlines())
    assert (row["label"], round(float(row["scale"]), 1), round(float(row["angle"]))) == ("flag", 1.5, 30)
    command_line("match", *options, "-o", "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["images"][0]["detections"][0]["angle"] == float(row["angle"])
    assert "like 0.5:2" in command_line("match", "flag.png", "a.png", "--scales", "1-2")[2]


def test_the_stick_figures(shared):
    folder = shared / "data" / "stick-figures"
    scan = sw.Scan(sw.Template(folder / "template.png"), stride=2, scale_step=1.25, threshold=0.45)
    result = sw.evaluate(scan, sw.read_dataset(folder / "labels.json").subset([0]))
    assert (result.true_detections, result.false_detections) == (5, 0)


@pytest.mark.parametrize(
    ("classifier", "names"), [(LogisticRegression(C=1e-4), (0, 1)), (RidgeClassifier(1e5), ("other", "bright"))]
)
def test_a_scikit_learn_classifier_judges_crops(classifier, names):
    rng, image = np.random.default_rng(0), np.zeros((40, 60, 3), np.uint8)
    image[12:20, 24:32] = 255
    rows = np.vstack([(rng.random((200, 64)) < rng.uniform(0, 0.7, (200, 1))) * 255, rng.integers(240, 256, (50, 64))])
    with pytest.raises(sw.SlidewinError, match="not a fitted"):
        sw.Crops(classifier, (8, 8))
    classifier.fit(rows, np.repeat(names, [200, 50]))
    found = sw.detect(sw.Scan(sw.Crops(classifier, (8, 8), "bright"), max_size=8), image)
    assert found.boxes.tolist() == [[24, 12, 32, 20]]
    with pytest.raises(sw.SlidewinError, match="takes 64 features"):
        sw.Crops(classifier, (9, 9), "bright")
    halved = sw.Crops(classifier, (8, 8), "bright", features=lambda crops: crops[..., 0].reshape(-1, 64))
    assert sw.detect(sw.Scan(halved, max_size=8), image) == found

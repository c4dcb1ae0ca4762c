"""Template matching beside OpenCV, on one thread: `templates.py [maps searches recall clutter strides]`."""

import cv2
import numpy as np
from common import DATA, chosen, header, in_turns, row
from skimage.feature import match_template

import slidewin as sw

SEARCHES = {"15 scales": {"scales": (0.5, 2)}, "72 angles": {"angles": (0, 360)}}


def photos(size=None):
    paths = [*sorted((DATA / "street").glob("*.jpg")), *sorted((DATA / "dlib-faces").glob("*.jpg"))]
    images = [cv2.imread(str(path), 0) for path in paths]
    return [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images] if size else images


def templates(count, seed=0):
    """64×64 parts of photos that show something, and every fourth time some thin strokes and text."""
    rng, sources, made = np.random.default_rng(seed), photos()[2:], []
    while len(made) < count:
        source = sources[rng.integers(len(sources))]
        y, x = rng.integers(np.subtract(source.shape, 64))
        patch = source[y : y + 64, x : x + 64].copy()
        if len(made) % 4 == 3:
            patch[:] = 230
            cv2.polylines(patch, [rng.integers(2, 62, (5, 2), np.int32)], False, 20, 1, cv2.LINE_AA)
            cv2.putText(patch, str(rng.integers(1000)), (8, 40), 0, 0.7, 20, 1, cv2.LINE_AA)
        if patch.std() > 25 and np.abs(np.diff(patch.astype(int))).mean() > 5:
            made.append(patch)
    return made


def maps():
    image = photos((1920, 1080))[0]
    header("Template", "Largest difference from scikit-image", "Speed beside `cv2.matchTemplate`")
    for side in (16, 32, 64, 128, 256):
        template = image[500 : 500 + side, 900 : 900 + side].copy()
        error = abs(sw.Template(template).score_map(image) - match_template(image * 1.0, template * 1.0)).max()
        ours, theirs = in_turns(
            lambda template=template: sw.Template(template).score_map(image),
            lambda template=template: cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED),
        )
        row(f"{side}×{side}", f"{error:.0e}", f"**{theirs / ours:.1f}×** {1000 * ours:.0f} ms")


def opencv_loop(template, image, name):
    """Only the maps, of resized or turned templates. It neither finds their peaks nor masks the corners."""
    if name == "15 scales":
        variants = (cv2.resize(template, None, fx=scale, fy=scale) for scale in np.geomspace(0.5, 2, 15))
    else:
        variants = (cv2.warpAffine(template, cv2.getRotationMatrix2D((32, 32), 5 * k, 1), (64, 64)) for k in range(72))
    for variant in variants:
        cv2.matchTemplate(image, variant, cv2.TM_CCOEFF_NORMED)


def searches():
    image, patches = photos((1920, 1080))[0], templates(12)
    header("Search", "OpenCV", "Parts of photos: median (slowest)", "Thin strokes: median (slowest)")
    for name, options in SEARCHES.items():
        jobs = [lambda each=each, options=options: sw.match(each, image, 0.8, **options) for each in patches]
        theirs, *ours = in_turns(lambda name=name: opencv_loop(patches[0], image, name), *jobs)
        kinds = np.delete(ours, np.s_[3::4]), ours[3::4]
        cells = (
            f"**{theirs / np.median(own):.1f}×** {1000 * np.median(own):.0f} ms ({theirs / max(own):.1f}×)"
            for own in kinds
        )
        row(name, f"{theirs:.2f} s", *cells)


def pasted(template, photo, poses, rng):
    scene = photo.astype(np.float32)
    for x, y, scale, angle in poses:
        matrix = cv2.getRotationMatrix2D((31.5, 31.5), angle, 2 * scale)
        matrix[:, 2] += (2 * x - 32, 2 * y - 32)
        layers = np.dstack([template * rng.uniform(0.5, 1) + rng.uniform(0, 30), np.ones((64, 64))]).astype(np.float32)
        fine = cv2.warpAffine(layers, matrix, (2 * photo.shape[1], 2 * photo.shape[0]))
        copy, cover = cv2.resize(fine, photo.shape[::-1], interpolation=cv2.INTER_AREA).transpose(2, 0, 1)
        scene = scene * (1 - cover) + copy
    return (scene + rng.normal(0, rng.uniform(2, 10), scene.shape)).clip(0, 255).astype(np.uint8)


def near(poses, others):
    """Which poses have one of the others within 1 pixel, 3% of scale and 2 degrees."""
    off = np.abs(np.reshape(poses, (-1, 1, 4)) - others[:, :4])
    off[..., 2] /= others[:, 2]
    off[..., 3] = 180 - abs(180 - off[..., 3] % 360)
    return (off <= (1, 1, 0.03, 2)).all(axis=2).any(axis=1)


def recall():
    rng, scenes = np.random.default_rng(1), photos((560, 420))
    header("Search", "Copies", "Exhaustive finds", "Default finds of those")
    for name, options in SEARCHES.items():
        counts = np.zeros(3, int)
        for index, template in enumerate(templates(16, seed=1)):
            poses = np.array([(70 + 140 * (k % 4), 70 + 140 * (k // 4), 1, 0) for k in range(12)], float)
            poses[:, :2] += rng.uniform(-4, 4, (12, 2))
            poses[:, 2 + ("angles" in options)] = (
                rng.uniform(0, 360, 12) if "angles" in options else 2 ** rng.uniform(-1, 1, 12)
            )
            scene = pasted(template, scenes[index % len(scenes)], poses, rng)
            slow, quick = (
                near(poses, sw.match(template, scene, 0.8, exhaustive=way, **options).poses) for way in (True, False)
            )
            counts += len(poses), slow.sum(), (slow & quick).sum()
        row(name, *counts)


def clutter():
    image = photos((1920, 1080))[1]
    header("Search", "Of 24 templates that are not there, those with a match at the default threshold")
    for name, options in {"Upright": {}, **SEARCHES}.items():
        row(name, sum(len(sw.match(each, image, **options)) > 0 for each in templates(24, seed=2)))


def strides():
    scenes, steps = sw.read_dataset(DATA / "stick-figures/labels.json"), (1.1, 1.25, 1.5, 2.0)
    header("Stride", *(f"Step {step}" for step in steps))
    for stride in (1, 2, 4, 8):
        cells = []
        for step in steps:
            scan = sw.Scan(
                sw.Template(DATA / "stick-figures/template.png"), stride=stride, scale_step=step, threshold=0.45
            )
            result, windows = sw.evaluate(scan, scenes), sum(level.windows for level in scan.levels((384, 256)))
            cells.append(f"{windows:,} / {result.objects - result.true_detections} / {result.false_detections}")
        row(stride, *cells)


if __name__ == "__main__":
    sw.set_threads(1)
    cv2.setNumThreads(1)
    for part in chosen(maps, searches, recall, clutter, strides):
        part()

"""Small synthetic data sets to train on."""

import numpy as np
from PIL import Image, ImageDraw

import slidewin as sw


def scenes(count, seed, aspects=(1,), labels=("ring",)):
    """Four rings or crosses in each image, among strokes."""
    rng, images, truths = np.random.default_rng(seed), [], []
    for _ in range(count):
        picture = Image.fromarray(rng.normal(100, 10, (220, 220)).astype(np.uint8))
        pen, boxes, names = ImageDraw.Draw(picture), [], rng.choice(labels, 4)
        for _ in range(10):
            pen.line(rng.integers(220, size=4).tolist(), fill=int(rng.integers(256)), width=2)
        for place, name in zip([(55, 55), (165, 55), (55, 165), (165, 165)], names, strict=True):
            half = rng.uniform(20, 26) * rng.choice(aspects) ** np.array([0.5, -0.5])
            x0, y0, x1, y1 = box = (np.array([place - half, place + half]) + rng.uniform(-8, 8, 2)).ravel().tolist()
            if name == "ring":
                pen.ellipse(box, outline=230, width=4)
            else:
                pen.line([x0, y0, x1, y1, (x0 + x1) / 2, (y0 + y1) / 2, x1, y0, x0, y1], fill=230, width=4)
            boxes.append(box)
        images.append(np.asarray(picture))
        truths.append(sw.Detections(boxes, labels=names))
    return sw.Dataset(images, truths)

"""Convolutional windows, `--method cnn` and proposals: `networks.py [dense resnet cnn proposals]`. It needs PyTorch."""

import os
import time

import numpy as np
from common import DATA, car_crops, chosen, decoded, header, in_turns, row

import slidewin as sw

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def small_network(bands, window):
    from torch import nn

    blocks = [
        layer for old, new in ((bands, 16), (16, 32)) for layer in (nn.Conv2d(old, new, 5), nn.ReLU(), nn.MaxPool2d(2))
    ]
    cells = np.prod((np.array(window) - 12) // 4)
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(32 * cells, 64), nn.ReLU(), nn.Linear(64, 2)).eval()


def dense():
    import torch

    module, image = small_network(3, (32, 32)), sw.read_image(DATA / "dlib-faces/2008_002470.jpg")

    def by_crops(crops):
        with torch.no_grad():
            return module(torch.from_numpy(crops).permute(0, 3, 1, 2) / 255).softmax(1)[:, 1].numpy()

    scans = [
        sw.Scan(each, threshold=0.9) for each in (sw.Convolutional(module, (32, 32)), sw.Crops(by_crops, (32, 32)))
    ]
    ours, crops = in_turns(*(lambda scan=scan: sw.detect(scan, image) for scan in scans))
    header("Dense", "Batched crops")
    row(f"**{crops / ours:.1f}×** {1000 * ours:.0f} ms", f"{1000 * crops:.0f} ms")


def resnet():
    import timm

    module = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    image, options = (
        sw.read_image(DATA / "dlib-faces/2008_002470.jpg"),
        {k: module.pretrained_cfg[k] for k in ("mean", "std")},
    )
    networks = [
        sw.Convolutional(module, (224, 224), background=None, approximate=way, **options) for way in (False, True)
    ]
    times = in_turns(*(lambda each=each: each.score_map(image, 32) for each in networks))
    exact, rough = (each.score_map(image, 32) for each in networks)
    header("Exact, on crops", "Approximate, dense", "Largest difference", "Same best class")
    row(
        *(f"{1000 * each:.0f} ms" for each in times),
        f"{abs(exact - rough).max():.2f}",
        f"{np.mean(exact.argmax(2) == rough.argmax(2)):.0%}",
    )


def cnn():
    start = time.perf_counter()
    model, test = sw.train(sw.read_dataset(DATA / "bccd/train"), "cnn"), decoded(DATA / "bccd/test")
    taken, start = time.perf_counter() - start, time.perf_counter()
    result = sw.evaluate(model, test)
    header("Training", "Mean AP50", "Testing")
    parts = ", ".join(f"{label} {part.ap50:.3f}" for label, part in result.by_class.items())
    row(f"{taken:.0f} s", f"{result.ap50:.3f} ({parts})", f"{time.perf_counter() - start:.2f} s")


def proposals():
    """A small network, briefly trained on the car crops at half size, judges the windows."""
    import torch

    data, test, window = decoded(car_crops()), decoded(DATA / "cars/test"), (50, 20)
    torch.manual_seed(0)
    crops = torch.nn.functional.avg_pool2d(torch.tensor(np.stack(data.images))[:, None] / 255, 2)
    module, labels = small_network(1, window), torch.tensor([len(truth) for truth in data.truths])
    optimiser = torch.optim.Adam(module.parameters())
    for rows in torch.randint(len(crops), (400, 64)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(crops[rows]), labels[rows]).backward()
        optimiser.step()
    network = sw.Convolutional(module, window)
    models = {
        "Dense scan, stride 4": sw.Scan(network, min_size=90, padding=4),
        **{f"{limit} proposals from edges": sw.Proposals(network, limit=limit, min_size=90) for limit in (30, 300)},
        "Proposals from a cascade": sw.Proposals(network, sw.train(data, prefer="speed", rounds=1)),
    }
    header("Windows", "Recall", "AP50", "Judged an image", "Time an image")
    for name, model in models.items():
        result, (taken,) = (
            sw.evaluate(model, test),
            in_turns(lambda model=model: [sw.detect(model, each) for each in test.images]),
        )
        judged = [
            len(model.propose(each))
            if isinstance(model, sw.Proposals)
            else sum(level.windows for level in model.levels(each.shape[::-1]))
            for each in test.images
        ]
        row(
            name,
            f"{result.recall:.2f}",
            f"{result.ap50:.3f}",
            f"{np.mean(judged):.0f}",
            f"{1000 * taken / len(test):.1f} ms",
        )


if __name__ == "__main__":
    for part in chosen(dense, resnet, cnn, proposals):
        part()

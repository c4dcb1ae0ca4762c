import importlib.util
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_yolo
from media import moving, write_photo, write_raster, write_video
from scenes import scenes

import slidewin as sw

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
HAS_TORCH = importlib.util.find_spec("torch") is not None


def each_page(language=None):
    """The pages that have examples in a language, or all."""
    pages = [page for page in PAGES if language is None or examples(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def examples(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [block for block in blocks if HAS_TORCH or not re.search("import torch|--method cnn", block)]


@pytest.fixture(scope="module")
def files(tmp_path_factory, portrait):
    """What the commands in the docs are given."""
    top, rings = tmp_path_factory.mktemp("docs"), scenes(4, 0)
    for name in ("photo.jpg", "street.jpg", "screen.png", "photos/a.jpg"):
        write_photo(top / name, portrait)
    for name in ("icon.png", "parts/a.png", "faces/a.png", "faces/b.png"):
        write_photo(top / name, portrait[60:180:2, 120:240:2])
    write_photo(top / "scenes/a.png", rings.images[0])
    rows = [
        f"{index}.png,car,{','.join(map(str, box))}" for index, truth in enumerate(rings.truths) for box in truth.boxes
    ]
    for folder in ("labels", "new-labels", "test-labels", "test", "val"):
        for index, image in enumerate(rings.images):
            write_photo(top / folder / f"{index}.png", image)
        (top / folder / "labels.csv").write_text("\n".join(["image,label,xmin,ymin,xmax,ymax", *rows]))
    shutil.copy(top / "test/labels.csv", top / "found.csv")
    shutil.copy(Path(__file__).with_name("rings-v1.npz"), top / "cars.npz")
    tiny_yolo.write(top / "yolo26n.onnx", "26", metadata={"names": repr({0: "person", 1: "car"})})
    write_video(top / "street.mp4", moving(portrait, 6))
    write_raster(top / "ortho.tif", portrait)
    write_raster(top / "crowns.tif", np.dstack([rings.images[0].astype(np.uint16) * 16] * 5))
    for name, boxes in (("crowns", rings.truths[0].boxes), ("plot", [[0, 0, 200, 100]])):
        corners = (
            [[390_000 + x / 10, 5_820_000 - y / 10] for x, y in ((a, b), (c, b), (c, d))] for a, b, c, d in boxes
        )
        features = [{"geometry": {"type": "Polygon", "coordinates": [ring]}} for ring in corners]
        (top / f"{name}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    shutil.copy(top / "crowns.tif", top / "five-bands.tif")
    return top


@each_page()
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        assert target.exists()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@each_page("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page, "python"):
        exec(example, names)


@each_page("sh")
def test_commands_run(page, files, command_line):
    """Training and tuning are cut short. A scheduler's address is left out, as `test_cluster` has a real one."""
    shutil.copytree(files, ".", dirs_exist_ok=True)
    for line in re.findall(r"(?m)^slidewin (.*)", "".join(examples(page, "sh"))):
        words = shlex.split(re.sub(r"--scheduler \S+|/data/", "", line), comments=True)
        status, _, err = command_line(*words, *{"train": ["--minutes=0"], "tune": ["--trials=2"]}.get(words[0], []))
        assert status == 0, f"{line}: {err}"
        assert all(Path(name).exists() for name in re.findall(r"(?:-o|--draw|--counts) (\S+)", line))


def test_the_reference_names_everything():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in sw.__all__ if not re.search(rf"`{name}\b", text)] == []

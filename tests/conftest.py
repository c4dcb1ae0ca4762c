import os
import sys
from pathlib import Path

import cv2
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

import slidewin as sw
from slidewin import cli
from slidewin.detection import parts
from slidewin.survey import finding

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
cv2.setNumThreads(1)  # With more, OpenCV's order of results varies.


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("SLIDEWIN_DATA", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no data in {folder}; set SLIDEWIN_DATA")
    return folder


@pytest.fixture(scope="session")
def stock():
    return Path(cv2.data.haarcascades)


@pytest.fixture(scope="session")
def face_xml(stock):
    return stock / "haarcascade_frontalface_alt2.xml"


@pytest.fixture(scope="session")
def face_model(face_xml):
    return sw.load(face_xml)


@pytest.fixture(scope="session")
def portrait_path():
    return ROOT / "examples" / "astronaut.jpg"


@pytest.fixture(scope="session")
def portrait(portrait_path):
    image = sw.read_image(portrait_path)[:300, 40:420].copy()
    image.flags.writeable = False
    return image


@pytest.fixture
def command_line(tmp_path, monkeypatch, capsys):
    """Runs `slidewin` in an empty folder, and gives its exit status, output and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["slidewin", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def small_parts(monkeypatch):
    """Divides a raster of a megapixel as one of a hundred would be."""
    for module in (parts, finding):
        monkeypatch.setattr(module, "WHOLE_PIXELS", 300**2)
    monkeypatch.setattr(parts, "_SIDE", 250)
    monkeypatch.setattr(parts, "_STRIP", (200_000, 64))


@pytest.fixture(autouse=True)
def _all_threads_again():
    yield
    sw.set_threads()

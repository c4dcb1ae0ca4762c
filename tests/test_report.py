import json
import os
from pathlib import Path

import chromium
import numpy as np
import pytest
from media import TILED, crowd, moving, rows_of, write_photo, write_raster, write_video
from PIL import Image
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import slidewin as sw
from slidewin.core import limits
from slidewin.core.pixels import PHOTO
from slidewin.io.results import Result, write_results
from slidewin.survey.views import squares, view_file, view_photo

MARKUP = "<b>x<\\b><img src=x onerror=alert(1)>"
CLASSES = "<b>x</b></script><!--", "=1+1"


@pytest.fixture(scope="module")
def browser():
    if not (chromium.PROGRAM and chromium.DRIVER):
        pytest.skip("it needs chromium and chromedriver on the path")
    with chromium.launch() as opened:
        yield opened


class Page:
    def __init__(self, browser, path):
        self.browser, self.downloads = browser, Path("../downloads").resolve()
        browser.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(self.downloads)}
        )
        browser.get_log("performance")
        browser.get(Path(path).resolve().as_uri())
        browser.execute_script("localStorage.clear()")
        browser.refresh()

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def click(self, selector, index=0):
        self.all(selector)[index].click()

    @property
    def summary(self):
        return self.all("#summary")[0].text

    def saved(self, button, name):
        self.click(f"#save-{button}")
        WebDriverWait(self.browser, 10, 0.05).until(
            lambda _: (self.downloads / name).exists() and (self.downloads / name).stat().st_size
        )
        return self.downloads / name


@pytest.fixture
def results(tmp_path, monkeypatch, portrait):
    """Three photos: with three detections, with one, and with none."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    names = "=1+1.jpg", "photos/<b>x<img src=x onerror=alert(1)>.jpg", 'photos/a,"b".png'
    boxes = [[120, 50, 250, 190], [10, 200, 60, 280], [300, 20, 340, 60]]
    found = (
        sw.Detections(boxes, [0.9, 0.6, 0.3], [CLASSES[0], *CLASSES]),
        sw.Detections(boxes[:1], [0.8], CLASSES[0]),
        sw.Detections(),
    )
    for name in names:
        write_photo(
            name, portrait, {1: "N", 2: (52.0, 30.0, 0.0), 3: "E", 4: (13.0, 15.0, 0.0)} if name == names[0] else None
        )
    write_results([Result(name, (380, 300), each) for name, each in zip(names, found, strict=True)], Path("r.json"))
    return names


def test_reviewing_and_saving(browser, results, command_line):
    os.chdir("work")
    assert command_line("report", "r.json", "-o", "page.html")[0] == 0
    page = Page(browser, "page.html")
    assert page.summary == "4 objects in 3 images; 0 rejected"
    assert [card.text.splitlines()[0] for card in page.all(".card")] == list(results)
    assert all(image.get_property("naturalWidth") == 380 for image in page.all(".card img"))

    page.click("#show-crops")
    assert [crop.text[:4] for crop in page.all(".crop")] == ["0.30", "0.60", "0.80", "0.90"]
    page.click(".crop", 2)
    assert page.summary == "3 objects in 3 images; 1 rejected"
    page.all("#threshold")[0].send_keys(Keys.RIGHT)
    assert (page.summary[:9], len(page.all(".crop"))) == ("2 objects", 3)
    browser.refresh()
    assert page.summary == "2 objects in 3 images; 1 rejected"

    counts = [list(row.values()) for row in rows_of(page.saved("counts", "r-counts.csv"))]
    assert counts[0] == ["'=1+1.jpg", "52.5", "13.25", "", "", "2", "2", "0"]
    assert [row[0] for row in counts[1:]] == list(results[1:])
    assert list(rows_of(page.downloads / "r-counts.csv")[0])[-2:] == [CLASSES[0], "'=1+1"]
    points = json.loads(page.saved("points", "r-counts.geojson").read_text())["features"]
    assert [each["geometry"] and each["geometry"]["coordinates"] for each in points] == [[13.25, 52.5], None, None]
    data = sw.read_dataset(page.saved("labels", "r-labels.csv"))
    assert (data.images, data.counts()) == (tuple(Path(name).absolute() for name in results), {CLASSES[0]: 2})
    assert data.truths[0].boxes.tolist() == [[120, 50, 250, 190], [10, 200, 60, 280]]


def test_clicking_boxes_and_hiding_classes(browser, results):
    sw.report("r.json", "page.html")
    page = Page(browser, "page.html")
    page.click("#classes input", 1)
    assert page.summary.startswith("3 objects")
    page.click(".card")
    page.click("main > .scene")  # Its middle is in the largest box.
    assert page.summary == "2 objects in 3 images; 1 rejected"
    assert [crop.get_attribute("aria-pressed") for crop in page.all(".crop")] == ["false", "true"]
    page.all("body")[0].send_keys(Keys.RIGHT)
    assert page.all("h2")[0].text == results[1]
    page.click("#show-counts")
    assert [cell.text for cell in page.all("th")] == ["image", "latitude", "longitude", "total", CLASSES[0]]


def test_names_stay_text_and_nothing_is_requested(browser, results):
    Path("r.json").rename(f"{MARKUP}.json")
    sw.report(f"{MARKUP}.json", "page.html")
    page = Page(browser, "page.html")
    for view in ("images", "crops", "counts"):
        page.click(f"#show-{view}")
        assert CLASSES[0] in page.all("main")[0].text
        assert (page.all("main b"), page.all("h1 *"), page.all("img[src=x]")) == ([], [], [])
    assert browser.title == MARKUP
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requested = {each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"}
    assert {url for url in requested if not url.startswith("data:")} == {Path("page.html").resolve().as_uri()}
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("output", ["r.json", "r.csv"])
def test_videos_and_rasters(browser, results, portrait, small_parts, output):
    inputs = write_video("clip.mp4", moving(portrait, 9)), write_raster("map.tif", crowd(portrait, (900, 700)), **TILED)
    totals = sw.Survey("face", inputs, every=4).write(output, counts="c.csv")
    sw.report(output, "page.html")
    page = Page(browser, "page.html")
    saved, written = (
        [
            {key: value and key not in ("image", "datetime") and float(value) for key, value in row.items()}
            for row in rows_of(path)
        ]
        for path in (page.saved("counts", "r-counts.csv"), "c.csv")
    )
    assert saved == written
    data = sw.read_dataset(page.saved("labels", "r-labels.csv"))
    assert (len(data), data.counts()) == (4, totals)
    assert sw.evaluate("face", data).f1 == sw.evaluate(output, data).f1 == 1


def test_crops_of_a_raster_are_those_of_the_photo(tmp_path, portrait, small_parts):
    image = crowd(portrait, (900, 700))
    places = squares(np.vstack([sw.detect("face", image).boxes, [[0, 0, 9, 30], [880, 690, 900, 700]]]))
    expected = view_photo(Image.fromarray(image), 300, places, 64)
    Image.fromarray(image).save(tmp_path / "a.jpg", quality=98)
    for path in (write_raster(tmp_path / "a.tif", image, **TILED), tmp_path / "a.jpg"):
        view, size, _ = view_file(path, PHOTO, 300, places, 64)
        assert size == (900, 700)
        for ours, theirs in zip([view.overview, *view.crops], [expected.overview, *expected.crops], strict=True):
            assert np.abs(np.asarray(ours, int) - theirs).mean() < 6


def test_missing_images_and_limits(results, command_line, monkeypatch):
    os.chdir("work")
    Path(results[0]).unlink()
    status, _, err = command_line("report", "r.json", "-o", "page.html")
    assert (status, "=1+1.jpg cannot be found" in err, Path("page.html").exists()) == (1, True, True)
    Path("photos").rename("moved")
    assert command_line("report", "r.json", "-o", "other.html", "--images", "moved")[2].count("cannot be found") == 1
    monkeypatch.setattr(limits, "MAX_REPORT_BOXES", 3)
    assert "--threshold" in command_line("report", "r.json", "-o", "other.html")[2]
    assert "Wrote" in command_line("report", "r.json", "-o", "other.html", "--threshold", 0.5)[2]

import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import naive
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

import slidewin as sw

UNDO = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@pytest.fixture(scope="module")
def expected(face_model, portrait):
    found = sw.detect(face_model, portrait)
    assert len(found) == 1
    return found


def assert_same_objects(found, expected):
    assert len(found) == len(expected)
    assert naive.overlap(found.boxes[0], expected.boxes[0]) > 0.85


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(tmp_path, face_model, portrait, expected, orientation, suffix):
    pillow_heif.register_heif_opener()
    picture, exif = Image.fromarray(portrait), Image.Exif()
    exif[0x0112] = orientation
    stored = picture.transpose(UNDO[orientation]) if orientation in UNDO else picture
    stored.save(path := tmp_path / f"a{suffix}", exif=exif.tobytes() if suffix == ".heic" else exif)
    assert np.abs(sw.read_image(path).astype(int) - portrait).mean() < 5
    with Image.open(path) as opened:
        assert sw.detect(face_model, opened) == sw.detect(face_model, path)
    assert_same_objects(sw.detect(face_model, path), expected)


DEPTHS = {
    "16-bit": lambda image: image.astype(np.uint16) * 257,
    "12-bit shifted": lambda image: image.astype(np.uint16) << 4,
    "12-bit scaled": lambda image: np.rint(image * (4095 / 255)).astype(np.uint16),
    "8 bits in 16": lambda image: image.astype(np.uint16),
    "float to 1": lambda image: (image / 255).astype(np.float32),
    "float to 255": lambda image: image.astype(np.float64),
    "int32": lambda image: image.astype(np.int32),
}


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("bands", [1, [0, 1, 2], [0, 1, 2, 0]], ids=["grey", "rgb", "rgba"])
def test_depths_give_the_same_pixels(tmp_path, portrait, depth, bands):
    deep = DEPTHS[depth](portrait[..., bands])
    tifffile.imwrite(tmp_path / "a.tif", deep, photometric="minisblack" if bands == 1 else "rgb", compression="lzw")
    sources = [deep, tmp_path / "a.tif"]
    if deep.dtype == np.uint16:
        cv2.imwrite(str(tmp_path / "a.png"), deep if bands == 1 else deep[..., [2, 1, 0, 3][: len(bands)]])
        sources.append(tmp_path / "a.png")
    for source in sources:
        np.testing.assert_array_equal(sw.read_image(source), portrait[..., 1] if bands == 1 else portrait)


def test_deep_tiffs_in_planes_and_turned(tmp_path, portrait):
    planes = np.moveaxis(np.rot90(DEPTHS["12-bit shifted"](portrait)), 2, 0)
    tifffile.imwrite(
        tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate", extratags=[(274, "H", 1, 6)]
    )
    np.testing.assert_array_equal(sw.read_image(tmp_path / "a.tif"), portrait)


def test_signed_and_missing_values():
    assert sw.read_image(np.array([[-1, 0, 1, np.nan]])).tolist() == [[0, 128, 255, 0]]
    assert sw.read_image(np.array([[-0.02, 0.5, 1.03, np.inf]])).tolist() == [[0, 128, 255, 255]]
    assert sw.read_image(np.array([[True, False]])).tolist() == [[255, 0]]


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("RGBA", "a.png"),
        ("LA", "a.png"),
        ("P", "a.png"),
        ("P", "a.gif"),
        ("CMYK", "a.jpg"),
        ("CMYK", "a.tif"),
        ("L", "a.bmp"),
    ],
)
def test_modes_give_the_same_objects(tmp_path, face_model, portrait, expected, mode, name):
    picture = Image.fromarray(portrait).convert(mode, palette=Image.Palette.ADAPTIVE)
    picture.save(tmp_path / name)
    assert_same_objects(sw.detect(face_model, tmp_path / name), expected)
    assert_same_objects(sw.detect(face_model, picture), expected)


@pytest.mark.parametrize("name", ["really a png.jpg", "LOUD.JPG", "été à Zürich/ü ñ.png", "no-suffix"])
def test_names_do_not_matter(tmp_path, face_model, portrait, expected, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    Image.fromarray(portrait).save(tmp_path / name, "PNG")
    assert sw.detect(face_model, str(tmp_path / name)) == expected


def test_views_equal_their_copies(face_model, portrait):
    grey = portrait[..., 1]
    for view in (
        portrait[10:250, 30:300],
        portrait[:, ::-1],
        portrait[::2, ::2],
        grey,
        np.asfortranarray(grey),
    ):
        found = sw.detect(face_model, view, 0.01)
        assert len(found)
        assert found == sw.detect(face_model, view.copy(), 0.01)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".gif", ".heic"])
@pytest.mark.parametrize("share", [0, 0.0005, 0.5])
def test_empty_and_truncated_files_are_named(tmp_path, portrait, suffix, share):
    pillow_heif.register_heif_opener()
    Image.fromarray(portrait).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(sw.SlidewinError, match=f"cut{suffix}"):
        sw.read_image(path)


def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    Image.new("L", (1, 1)).save(path := tmp_path / "huge.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", 90_000, 90_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(sw.SlidewinError, match="limit"):
        sw.read_image(path)


@pytest.mark.parametrize(
    "image", [None, np.zeros(5), np.zeros((3, 40, 40)), np.zeros((0, 9)), np.array([["a"]]), "gone.jpg"]
)
def test_what_is_no_image(face_model, image):
    with pytest.raises(sw.SlidewinError, match="image"):
        sw.detect(face_model, image)


def test_one_model_in_eight_threads(face_xml, portrait):
    images = [portrait[: 170 + 5 * index, : 380 - 4 * index] for index in range(24)]
    model = sw.load(face_xml)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda image: sw.detect(model, image, 0.01), images))
    sw.set_threads(1)
    assert together == [sw.detect(model, image, 0.01) for image in images]


def test_real_files(shared):
    folder = shared / "data" / "formats"
    for path in (folder / "exif-orientation").iterdir():
        np.testing.assert_array_equal(sw.read_image(path), ImageOps.exif_transpose(Image.open(path)))
    assert sw.read_image(folder / "IMG_5195.HEIC").shape == (3313, 2566, 3)
    cmyk, rgb = (sw.read_image(folder / f"pil_sample_{mode}.jpg").astype(int) for mode in ("cmyk", "rgb"))
    assert np.abs(cmyk - rgb).mean() < 15
    for name in ("hopper_16bit.pgm", "kinect_depth_16bit.png", "i_trns.png", "pil123p.png"):
        assert sw.read_image(folder / name).std() > 10

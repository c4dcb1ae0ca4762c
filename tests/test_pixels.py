import cv2
import naive
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from slidewin.core.pixels import to_grey, to_planes
from slidewin.core.resize import halve, resize

sizes = st.tuples(st.integers(1, 90), st.integers(1, 40))


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, dtype=np.uint8)


@given(old=sizes, new=sizes, bands=st.integers(1, 3), same_width=st.booleans())
def test_resize_equals_its_twin_and_opencv(old, new, bands, same_width):
    planes, new = noise(bands, *old[::-1]), (old[0], new[1]) if same_width else new
    for plane, resized in zip(planes, resize(planes, new), strict=True):
        np.testing.assert_array_equal(resized, naive.resize(plane, new))
        np.testing.assert_array_equal(resized, cv2.resize(plane, new, interpolation=cv2.INTER_LINEAR_EXACT))


@given(size=sizes)
def test_halving_takes_the_mean_of_four(size):
    plane = noise(*size[::-1])
    even = np.pad(plane, ((0, size[1] % 2), (0, size[0] % 2)), "edge").astype(int)
    expected = (even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2] + 2) // 4
    np.testing.assert_array_equal(halve(plane[None])[0], expected)


@given(size=sizes)
def test_grey_and_planes(size):
    image = noise(*size[::-1], 4)
    np.testing.assert_array_equal(to_grey(image, bgr=True), cv2.cvtColor(image, cv2.COLOR_BGRA2GRAY))
    np.testing.assert_array_equal(to_planes(image[..., :3], 1)[0], cv2.cvtColor(image, cv2.COLOR_RGBA2GRAY))
    np.testing.assert_array_equal(to_planes(image[..., :3], None), np.moveaxis(image[..., :3], 2, 0))
    np.testing.assert_array_equal(to_planes(image[..., 0], 3), [image[..., 0]] * 3)

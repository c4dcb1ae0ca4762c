"""Reads the frames of videos, upright, and writes annotated ones."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, need
from slidewin.core.pixels import PHOTO, Reading, standardise
from slidewin.io.files import reading

SUFFIXES = frozenset(
    {
        ".mp4",
        ".m4v",
        ".mov",
        ".avi",
        ".mkv",
        ".webm",
        ".mpg",
        ".mpeg",
        ".mts",
        ".m2ts",
        ".ts",
        ".wmv",
        ".flv",
        ".3gp",
        ".ogv",
    }
)
"""The files that count as videos."""

# FFmpeg also knows playlists, which make it open other files and addresses, whatever their name.
_OPTIONS = {
    "format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg,h264,hevc",
    "protocol_whitelist": "none",
}
_TICK = Fraction(1, 90_000)
_USUAL_RATE = 25


class Frame(NamedTuple):
    number: int
    """From 0."""
    time: float
    """Seconds after the first frame."""
    stamp: int | None
    """The file's own time for it."""
    pixels: Callable[[], NDArray[np.uint8]]
    """Converts it to upright RGB. Call it on the thread that reads the video."""


def is_video(name: str | Path) -> bool:
    return "." + str(name).rpartition(".")[2].lower() in SUFFIXES


def frame_name(video: str, number: int | None) -> str:
    """What a frame is called among the images of a data set, or of saved results."""
    return video if number is None else f"{video}#{number}"


def split_name(name: str) -> tuple[str, int | None]:
    """The reverse of `frame_name`."""
    video, _, number = name.rpartition("#")
    return (video, int(number)) if number.isdecimal() and is_video(video) else (name, None)


def count_frames(path: Path) -> int:
    """About how many frames a video has."""
    with _opened(path) as (container, stream):
        return int(stream.frames or math.ceil(_duration(container, stream) * _rate(stream)))


def read_frames(path: Path, start: int | None = None) -> Iterator[Frame]:
    """Each frame in the order of showing. With a `Frame.stamp` as `start`, from the key frame before that one."""
    with _opened(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        if start is not None:
            container.seek(start, stream=stream)
        converter = need("av.video.reformatter").VideoReformatter()
        first, time, number = None, 0.0, -1
        for number, frame in enumerate(container.decode(stream)):
            first = frame.time if first is None else first
            time = number / _rate(stream) if frame.time is None else frame.time - first
            yield Frame(number, round(time, 6), frame.pts, lambda frame=frame: _upright(converter, frame))  # type: ignore[misc]
        if number < 0:
            raise SlidewinError("it has no frame that can be decoded")
        if start is None and number + 1 < stream.frames and time + 1 < 0.95 * (length := _duration(container, stream)):
            raise SlidewinError(f"it is cut short: it ends after {time:.1f} of {length:.1f} seconds")


def write_video(pictures: Iterable[tuple[float, Image.Image]], path: Path, like: Path, every: int) -> None:
    """Write pictures at their times as H.264 in MP4, at the rate of every so many frames of another video."""
    av = need("av", extra="video")
    with _opened(like) as (_, source):
        rate = Fraction(_rate(source) / every).limit_denominator(1001 * every)
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream, last = container.add_stream("h264", rate, {"preset": "veryfast", "crf": "21"}), -1
        for time, picture in pictures:
            if last < 0:  # Its colours are stored for pairs of pixels.
                codec = stream.codec_context
                codec.width, codec.height = (side + side % 2 for side in picture.size)
                codec.pix_fmt, codec.time_base = "yuv420p", _TICK
            frame = av.VideoFrame.from_image(picture)
            frame.time_base, frame.pts = _TICK, (last := max(round(time / _TICK), last + 1))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@dataclasses.dataclass(frozen=True)
class Still:
    """A frame, as an image of a data set."""

    path: Path
    number: int
    stamp: int | None
    size: tuple[int, int]

    def read(self, reading: Reading | None) -> NDArray[np.uint8]:
        return standardise(self.values(), reading or PHOTO)

    def values(self) -> NDArray[Any]:
        if self.stamp is not None:
            with contextlib.suppress(SlidewinError):
                for frame in read_frames(self.path, self.stamp):
                    if frame.stamp == self.stamp:
                        return frame.pixels()
                    if frame.stamp is None or frame.stamp > self.stamp:
                        break
        return next(itertools.islice(read_frames(self.path), self.number, None)).pixels()  # Seeking is not exact.


def find_stills(path: Path, numbers: Iterable[int]) -> dict[int, Still]:
    """The frames with these numbers."""
    wanted, stills, last, are_ordered = set(numbers), dict[int, Still](), -math.inf, True
    for frame in itertools.islice(read_frames(path), max(wanted) + 1):
        are_ordered &= frame.stamp is not None and frame.stamp > last
        last = frame.stamp or 0
        if frame.number in wanted:
            height, width, _ = frame.pixels().shape
            stills[frame.number] = Still(path, frame.number, frame.stamp, (width, height))
    if missing := wanted - stills.keys():
        raise SlidewinError(f"{path} has no frame {min(missing)}")
    return stills if are_ordered else {number: dataclasses.replace(each, stamp=None) for number, each in stills.items()}


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = need("av", extra="video")
    with reading(path, "a video") as file:
        try:
            with av.open(file, container_options=_OPTIONS) as container:
                stream = container.streams.best("video")
                if stream is None or stream.codec_context is None:
                    raise SlidewinError("it has no pictures in a known format")
                if stream.codec_context.width * stream.codec_context.height > limits.MAX_IMAGE_PIXELS:
                    raise SlidewinError(f"its frames pass the limit of {limits.MAX_IMAGE_PIXELS:,} pixels")
                yield container, stream
        except av.FFmpegError as error:
            raise SlidewinError(f"it is damaged, or not in a known video format ({error.strerror})") from error


def _rate(stream: Any) -> float:
    return float(stream.guessed_rate or stream.average_rate or _USUAL_RATE)


def _duration(container: Any, stream: Any) -> float:
    stated = float(stream.duration * stream.time_base) if stream.duration else (container.duration or 0) / 1e6
    return max(stated, stream.frames * float(stream.time_base)) if container.format.name == "avi" else stated


def _upright(converter: Any, frame: Any) -> NDArray[np.uint8]:
    pixels = converter.reformat(frame, format="rgb24").to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))

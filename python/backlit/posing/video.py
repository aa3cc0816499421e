"""Sharp, well-spread frames of a video.

The video is cut into runs, each of which ends once the view has changed enough. Of each run the
sharpest frame is kept, so a pause gives one frame and a quick turn gives many.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import av
import av.filter
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorTrc
from numpy.typing import NDArray
from PIL import Image

from backlit.io.errors import blaming
from backlit.io.files import size_of
from backlit.io.stages import Stages
from backlit.posing.stills import Still, save_still

LONGEST_SECONDS, LONGEST_SIDE = 3600, 8192

# FFmpeg goes by content, and would follow a playlist to other files and to the network.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "none"}
# Phones record high dynamic range by default. HLG's curve is made to suit ordinary screens too.
_TO_SRGB: dict[int, str] = {
    ColorTrc.ARIB_STD_B67: "in_transfer=bt709:out_transfer=bt709",
    ColorTrc.SMPTE2084: "out_transfer=iec61966-2-1:intent=perceptual",
}
# The quick conversion to RGB repeats each sample of chroma, and comes out a level too dark.
_ACCURATE = "bicubic+accurate_rnd+full_chroma_int"

# A video gives this many frames if it moves quickly, and a third as many if it moves slowly.
_FRAMES_A_SECOND, _FRAMES = 2, (300, 1000)
# Changes of a thumbnail, as shares of its contrast: more than noise makes, and a new view's.
_SOME_CHANGE, _MUCH_CHANGE = 0.04, 0.35
# A frame is dropped if it is this much less sharp than the middle one of those round it.
_BLURRED = 0.4


class _Frame(NamedTuple):
    number: int
    frame: av.VideoFrame
    sharpness: float
    thumbnail: NDArray[np.float32]


def copy_frames(path: Path, folder: Path, reduce: bool, stages: Stages) -> list[Still]:
    """Writes the chosen frames into `folder`, and names them by their numbers in the video."""
    with _opened(path) as container:
        count, seconds = _length(container)
    most = min(max(_FRAMES_A_SECOND * seconds, _FRAMES[0]), _FRAMES[1])
    stills, sharpness, stage = [], [], "choosing frames"
    with _opened(path) as container:
        stream = _stream(container)
        stream.thread_type, display = "AUTO", _Display(stream)
        frames = (_measured(*each) for each in enumerate(container.decode(stream)))
        for best in _sharpest_of_runs(frames, count / most):
            picture = display.picture(best.frame)
            copy = save_still(picture, folder / f"{best.number:06}", reduce, Image.Exif())
            stills.append(Still(copy.name, copy, (path, picture.size)))
            sharpness.append(best.sharpness)
            stages(stage, min(best.number, count - 1), count)
    stages(stage, count, count)
    usual = (median(sharpness[max(0, i - 3) : i + 4]) for i in range(len(stills)))
    return [
        s for s, own, near in zip(stills, sharpness, usual, strict=True) if own >= _BLURRED * near
    ]


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    """Through a file of our own opening, so that FFmpeg finds no protocol in its name."""
    with blaming(path):
        if not size_of(path):
            raise ValueError("is empty")
        try:
            with (
                path.open("rb") as file,
                av.open(
                    file, "r", container_options=_OPTIONS, metadata_errors="replace"
                ) as container,
            ):
                yield container
        except av.FFmpegError as error:
            raise ValueError(f"is cut short, damaged or no video: {error.strerror}") from error


def _stream(container: InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise ValueError("has no video that can be decoded")
    if max(stream.width, stream.height) > LONGEST_SIDE:
        raise ValueError(f"has frames of more than {LONGEST_SIDE} pixels a side")
    return stream


def _length(container: InputContainer) -> tuple[int, float]:
    """The number of frames and of seconds. A cut shows here, before anything is decoded."""
    video, declared = _stream(container), (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens a cut one's duration to suit.
        declared = float(video.frames * (video.time_base or 0))
    count, seconds, start = 0, 0.0, (container.start_time or 0) / av.time_base
    for packet in container.demux():
        if max(declared, seconds) > LONGEST_SECONDS:
            raise ValueError(f"is longer than the {LONGEST_SECONDS // 60} minutes that are read")
        count += packet.size > 0 and packet.stream is video
        if (time := packet.dts if packet.pts is None else packet.pts) is not None:
            seconds = max(
                seconds, float((time + (packet.duration or 0)) * packet.time_base) - start
            )
    if not count:
        raise ValueError("has no frames: it is empty or cut short")
    # Some formats count their duration from zero, and others from their first frame.
    if seconds + max(start, 0) < declared - max(0.2, 3 * seconds / count):
        raise ValueError(f"is cut short: it ends after {seconds:.1f} of its {declared:.1f} seconds")
    return count, seconds


def _measured(number: int, frame: av.VideoFrame) -> _Frame:
    """Sharpness is the Laplacian's variance, at a size where noise has mostly averaged out."""
    shrink = max(1, max(frame.width, frame.height) / 640)
    width, height = (max(3, round(side / shrink)) for side in (frame.width, frame.height))
    small = frame.reformat(width, height, "gray", interpolation="AREA")
    grey = small.to_ndarray().astype(np.float32)
    laplacian = np.diff(grey, 2, 0)[:, 1:-1] + np.diff(grey, 2, 1)[1:-1]
    thumbnail = np.asarray(Image.fromarray(grey).resize((32, 32), Image.Resampling.BOX))
    return _Frame(number, frame, float(laplacian.var()), thumbnail - thumbnail.mean())


def _sharpest_of_runs(frames: Iterable[_Frame], shortest: float) -> Iterator[_Frame]:
    first = best = None
    for frame in frames:
        if first is not None and best is not None:
            length = frame.number - first.number
            change = np.abs(frame.thumbnail - first.thumbnail).mean()
            needed = _SOME_CHANGE if length >= 3 * shortest else _MUCH_CHANGE
            if length < shortest or change <= needed * np.abs(first.thumbnail).mean():
                best = max(best, frame, key=lambda each: each.sharpness)
                continue
            yield best
        first = best = frame
    if best is not None:
        yield best


class _Display:
    """Shows frames as a player does: upright, with square pixels, and in sRGB's range."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        # Its tables can take seconds to build, so one serves the whole video.
        self._to_rgb: av.filter.Graph | None = None

    def picture(self, frame: av.VideoFrame) -> Image.Image:
        quarter_turns = round(frame.rotation / 90)
        self._to_rgb = self._to_rgb or self._conversion(frame)
        self._to_rgb.vpush(frame)
        return Image.fromarray(np.rot90(self._to_rgb.vpull().to_ndarray(), quarter_turns))

    def _conversion(self, like: av.VideoFrame) -> av.filter.Graph:
        scaling = f"w={round(like.width * self._pixel_aspect)}:h={like.height}:flags={_ACCURATE}"
        if like.color_trc in _TO_SRGB:
            scaling += f":out_primaries=bt709:{_TO_SRGB[like.color_trc]}"
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(None, like.width, like.height, like.format, time_base=like.time_base),
            graph.add("scale", scaling),
            graph.add("format", "rgb24"),
            graph.add("buffersink"),
        ).configure()
        return graph

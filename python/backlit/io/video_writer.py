"""Pictures into a video, through PyAV."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from torch import Tensor

from backlit.io.errors import FileError
from backlit.io.files import replacing
from backlit.io.images import to_bytes

FRAMES_PER_SECOND = 30

_H264 = "libx264", {"crf": "18"}
_CODECS = {
    ".mp4": _H264,
    ".mov": _H264,
    ".mkv": _H264,
    ".webm": ("libvpx-vp9", {"crf": "24", "b": "0"}),
}
VIDEO_SUFFIXES = tuple(_CODECS)


def write_video(path: Path, pictures: Iterable[Tensor]) -> None:
    """Pictures [H, W, 3] of one size, in the form that browsers and phones play.

    That form halves the chroma, so an odd side grows by a copy of its last row or column.
    """
    if find_spec("av") is None:
        raise FileError(path, "writing video needs PyAV: pip install 'backlit[capture]'")
    import av
    from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc

    codec, options = _CODECS[path.suffix.lower()]
    with replacing(path) as partial:
        try:
            # FFmpeg would take a relative name with a colon for the address of a protocol.
            with av.open(str(partial.absolute()), "w", options={"movflags": "faststart"}) as video:
                stream = video.add_stream(codec, FRAMES_PER_SECOND, options)
                assert isinstance(stream, av.VideoStream)
                stream.pix_fmt = "yuv420p"
                stream.codec_context.colorspace = Colorspace.ITU709
                stream.codec_context.color_primaries = ColorPrimaries.BT709
                stream.codec_context.color_trc = ColorTrc.IEC61966_2_1
                for index, picture in enumerate(pictures):
                    pixels = to_bytes(picture).cpu().numpy()
                    height, width, _ = pixels.shape
                    pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
                    if index == 0:
                        stream.height, stream.width, _ = pixels.shape
                    frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                    frame = frame.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709)
                    video.mux(stream.encode(frame))
                video.mux(stream.encode())
        except av.FFmpegError as error:
            raise FileError(path, f"cannot be written: {error.strerror}") from error

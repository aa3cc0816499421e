"""What a fit will make of a capture's photos, decided before it decodes more than a few of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import torch

from backlit.io import Capture, FileError, Frame
from backlit.io.capture import MINORITY, attempted, counted
from backlit.io.photos import is_cut_out, read_header, read_photo, reduced

#: What black in a mask means: pixels to leave out, empty space round an object, or nothing.
Masks = Literal["ignore", "object", "none"]

# More photos than this stay on the host, which leaves the scene most of a card of 8 GB.
_MOST_DEVICE_BYTES = 2**30
_ALPHA_VOTERS = 9


@dataclass(frozen=True)
class Request:
    """What a fit asks of its source."""

    device: torch.device
    #: None leaves it to the capture.
    masks: Masks | None = None
    #: None reduces only large photos.
    downscale: float | None = None
    train_all: bool = False
    #: Whether the kind of scene must be told its object's outline.
    needs_outline: bool = False
    #: The side of the pictures that are taken of a mesh file.
    size: int = 512


@dataclass(frozen=True)
class Plan:
    request: Request
    frames: Sequence[Frame]
    #: What the mask files mean, and what the photos' alpha does.
    files: Masks
    alpha: Masks

    @staticmethod
    def of(path: Path, capture: Capture, request: Request) -> Plan:
        frames = capture.frames
        if frames[0].photo is None:
            raise FileError(path, f"none of its photos was found, such as {frames[0].name}")
        if request.train_all:
            frames = [replace(frame, held_out=False) for frame in frames]
        if all(frame.held_out for frame in frames):
            raise FileError(path, "has no photo left to train on once some are held out")

        files = [frame for frame in frames if frame.mask]
        has_alpha = request.masks != "none" and _mostly_cut_out(frames)
        could_outline = len(files) > MINORITY * len(frames) and not files[0].mask_inverted
        asked = request.masks
        if asked is None and request.needs_outline and could_outline and not has_alpha:
            asked = "object"
        if asked == "none":
            return Plan(request, frames, "none", "none")
        if asked == "object" and files:
            return Plan(request, frames, "object", "none")
        alpha: Masks = "object" if has_alpha else "none"
        if asked == "ignore" and has_alpha and not files:
            alpha = "ignore"
        return Plan(request, frames, "ignore" if files else "none", alpha)

    @property
    def masks(self) -> Masks:
        """The option that leads to this plan."""
        return self.alpha if self.files == "none" else self.files

    @property
    def has_outlines(self) -> bool:
        return "object" in (self.files, self.alpha)

    @property
    def bytes(self) -> int:
        per_pixel = 4 + ("ignore" in (self.files, self.alpha))
        return per_pixel * sum(width * height for width, height in map(self.size, self.frames))

    @property
    def on_host(self) -> bool:
        """Whether the photos go to a GPU only as each step needs them."""
        return self.request.device.type != "cpu" and self.bytes > _MOST_DEVICE_BYTES

    def size(self, frame: Frame) -> tuple[int, int]:
        return reduced((frame.camera.width, frame.camera.height), self.request.downscale)

    def describe(self) -> dict[str, str]:
        held_out = sum(frame.held_out for frame in self.frames)
        photos = f"{len(self.frames) - held_out} to train on, {held_out or 'none'} held out"
        if turned := sum(frame.turned for frame in self.frames):
            photos += f", {turned} turned by their EXIF to suit their cameras"

        sizes = Counter(((f.camera.width, f.camera.height), self.size(f)) for f in self.frames)
        (full, used), _ = sizes.most_common(1)[0]
        size = "{}x{}".format(*used) + ", reduced from {}x{}".format(*full) * (used != full)
        size += f", and {counted(len(sizes) - 1, 'other size')}" * (len(sizes) > 1)

        meanings = {"ignore": "pixels to leave out", "object": "the object's outline"}
        files = counted(sum(frame.mask is not None for frame in self.frames), "file")
        masks = [
            f"{meaning} ({meanings[meaning]}, from {origin})"
            for meaning, origin in ((self.files, files), (self.alpha, "alpha"))
            if meaning != "none"
        ]
        place = "host" if self.on_host else self.request.device
        memory = f"{self.bytes / 1e6:,.0f} MB of photos, on the {place}"
        masks_line = " and ".join(masks) or "none"
        if self.files == "ignore" and not self.has_outlines and self.request.masks is None:
            masks_line += "; `--masks object` would cut an object out"
        return {"photos": photos, "size": size, "masks": masks_line, "memory": memory}


def _mostly_cut_out(frames: Sequence[Frame]) -> bool:
    def vote(photo: Path) -> bool:
        return read_header(photo).has_alpha and is_cut_out(read_photo(photo))

    voters = frames[:: -(-len(frames) // _ALPHA_VOTERS)]
    return 2 * sum(attempted(vote, frame.photo) is True for frame in voters) >= len(voters)

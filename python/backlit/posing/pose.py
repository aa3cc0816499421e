"""From photos or a video to an ordinary COLMAP capture: `images`, `masks` and `sparse/0`."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Hashable, Sequence
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from backlit.io.capture import attempted, counted, listed, survivors
from backlit.io.capture_formats import is_capture
from backlit.io.colmap_records import read_images
from backlit.io.errors import FileError, blaming, check_version, warn
from backlit.io.files import read_bytes, read_text
from backlit.io.masks import find_masks, read_mask
from backlit.io.photos import read_photo
from backlit.io.stages import Stages, in_parallel
from backlit.posing.inventory import (
    FEWEST_PHOTOS,
    HEIF_SUFFIXES,
    Inventory,
    is_photo,
    is_video,
    take_inventory,
)
from backlit.posing.stills import Still, copy_photo

#: What `pose` writes into its folder.
OUTPUTS = ("images", "masks", "sparse")

_RECORD, _VERSION = "sparse/source.json", 1
_LEAST_POSED = 1 / 3
_ADVICE = (
    "Walk round a still, textured subject in even light, and take a sharp photo at every step, "
    "each sharing two thirds of its view with the last. Do not just turn on the spot"
)


def needs_posing(source: Path) -> bool:
    return not is_capture(source) and (source.is_dir() or is_video(source) or is_photo(source))


def pose(
    source: Path,
    folder: Path,
    stages: Stages,
    *,
    output: Path,
    reduce: bool = True,
    use_masks: bool = True,
    needs_masks: bool = False,
) -> str:
    """Writes a capture into `folder`, and says in a few words how much of the source was posed.

    Args:
        output: where the capture will end up, which is no part of the source.
        reduce: whether to reduce large photos, as a fit does by default.
        needs_masks: whether to refuse a source that has none, before the slow work.
    """
    inventory = take_inventory(source, output)
    _require_extra(source, inventory)
    with TemporaryDirectory(dir=folder) as temporary:
        work = Path(temporary).absolute()
        if inventory.videos:
            stills = _copy_videos(inventory, work, reduce, stages)
        else:
            stills = _copy_photos(source, inventory, work, reduce, use_masks, stages)
        stills = _distinct(source, stills, bool(inventory.videos))
        if needs_masks and not any(each.mask or each.is_cut_out for each in stills):
            raise FileError(source, "has no masks and no alpha, which this fit needs")
        model = _reconstruct(source, stills, work, use_masks, stages)

        posed = sum(1 for _ in read_images(model / "images.bin")) if model.is_dir() else 0
        share = f"{posed} of {len(stills)} {'chosen frames' if inventory.videos else 'photos'}"
        if posed < max(FEWEST_PHOTOS, _LEAST_POSED * len(stills)):
            raise FileError(source, f"only {share} overlap enough to be posed. {_ADVICE}")
        with blaming(output):
            _move(model, folder / "sparse" / "0")
            for still in stills:
                _move(still.path, folder / "images" / still.name)
                if still.mask:
                    _move(still.mask, folder / "masks" / f"{still.name}.png")
            record = {"version": _VERSION, "crc32": inventory.checksum()}
            (folder / _RECORD).write_text(json.dumps(record) + "\n")
    return f"found for {share}"


def was_posed(folder: Path) -> bool:
    return (folder / _RECORD).is_file()


def require_posed_from(source: Path, folder: Path) -> None:
    """Refuses a folder that `pose` did not make from this very source."""
    record = {"version": _VERSION, "crc32": None}
    with blaming(folder / _RECORD):
        record = json.loads(read_text(folder / _RECORD)) if was_posed(folder) else record
        check_version(record["version"], _VERSION)
        if record["crc32"] != take_inventory(source, folder).checksum():
            raise FileError(folder, "was fitted to other photos; --overwrite starts again")


def _require_extra(source: Path, inventory: Inventory) -> None:
    has_heif = any(photo.suffix.lower() in HEIF_SUFFIXES for photo in inventory.photos)
    modules = ["pycolmap"] + ["av"] * bool(inventory.videos) + ["pi_heif"] * has_heif
    if not all(map(find_spec, modules)):
        raise FileError(source, "has no poses; to find them, pip install 'backlit[capture]'")


def _copy_videos(inventory: Inventory, work: Path, reduce: bool, stages: Stages) -> list[Still]:
    from backlit.posing.video import copy_frames

    stills = []
    for index, video in enumerate(inventory.videos):
        (folder := work / f"video-{index}").mkdir()
        prefix = f"{_in_utf8(video.name)}/" if len(inventory.videos) > 1 else ""
        frames = copy_frames(video, folder, reduce, stages)
        stills += [each._replace(name=prefix + each.name) for each in frames]
    return stills


def _copy_photos(
    source: Path, inventory: Inventory, work: Path, reduce: bool, use_masks: bool, stages: Stages
) -> list[Still]:
    photos = inventory.photos
    root = source.parent if source.name == "images" else source
    masks = find_masks(root, set(photos)) if use_masks else {}

    def copy(index: int) -> Still | FileError:
        photo = photos[index]
        name = _in_utf8(photo.relative_to(inventory.folder).as_posix())
        return attempted(copy_photo, photo, name, masks.get(photo), work / str(index), reduce)

    return survivors(in_parallel(copy, range(len(photos)), "preparing photos", stages))


def _distinct(source: Path, stills: Sequence[Still], from_video: bool) -> list[Still]:
    """Without exact repeats, and with names that differ even to a system that ignores case."""
    kept: dict[bytes, Still] = {}
    names: set[str] = set()
    repeats = []
    for still in stills:
        if (digest := sha256(read_bytes(still.path)).digest()) in kept:
            repeats.append(still.name)
            continue
        while still.name.lower() in names:
            still = still._replace(name=f"{still.name}-2{still.path.suffix}")
        names.add(still.name.lower())
        kept[digest] = still
    if len(kept) < FEWEST_PHOTOS:
        found = counted(len(kept), "distinct view" if from_video or repeats else "photo")
        raise FileError(source, f"has only {found}, and a scene needs 20 or more. {_ADVICE}")
    if repeats and not from_video:
        warn(source, f"skipping {counted(len(repeats), 'identical photo')}: {listed(repeats)}")
    return list(kept.values())


def _reconstruct(
    source: Path, stills: list[Still], work: Path, use_masks: bool, stages: Stages
) -> Path:
    """Numbers the stills in place, since COLMAP's list of pairs cannot hold every name."""
    files = [f"{index:06}{still.path.suffix}" for index, still in enumerate(stills)]
    lenses: dict[Hashable, list[str]] = defaultdict(list)
    masked = use_masks and any(each.mask or each.is_cut_out for each in stills)
    for index, (file, still) in enumerate(zip(files, stills, strict=True)):
        if masked:
            _write_feature_mask(still, work / "masks" / f"{file}.png")
        stills[index] = still._replace(path=_move(still.path, work / "images" / file))
        lenses[still.lens].append(file)
    job = {
        "files": files,
        "names": [still.name for still in stills],
        "lenses": list(lenses.values()),
        "threads": torch.get_num_threads(),
    }
    (work / "job.json").write_text(json.dumps(job))

    command = [sys.executable, "-m", "backlit.posing.reconstruct"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with (
        (work / "log").open("wb") as log,
        subprocess.Popen(
            command, cwd=work, env=environment, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                if line.startswith(b'["'):
                    stages(*json.loads(line))
        except BaseException:
            process.kill()
            raise
    stages("finding poses", 1, 1)
    if process.returncode:
        last = read_text(work / "log").strip().rpartition("\n")[2]
        raise FileError(source, f"COLMAP stopped with code {process.returncode}: {last}")
    return work / "model"


def _write_feature_mask(still: Still, path: Path) -> None:
    """COLMAP wants a mask for every photo or for none. A turntable cannot be posed without."""
    pixels = read_photo(still.path)
    used = pixels[..., -1] > 127 if still.is_cut_out else np.ones(pixels.shape[:2], bool)
    if still.mask:
        used &= read_mask(still.mask) > 0.5
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(used * np.uint8(255)).save(path)


def _move(file: Path, place: Path) -> Path:
    place.parent.mkdir(parents=True, exist_ok=True)
    return file.replace(place)


def _in_utf8(name: str) -> str:
    return name.encode(errors="replace").decode().replace("\\", "_")

"""Structure from motion with pycolmap, as a program that `pose` starts in its working folder.

In a process of its own, COLMAP can be interrupted at once, and its signal handlers, its log and its
aborts stay out of the caller's. It reads `job.json`, writes the largest model to `model`, and
prints its progress as lines of JSON.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pycolmap

from backlit.posing.pairs import Descriptors, choose_pairs

_T = TypeVar("_T")

_DATABASE, _IMAGES, _MASKS = Path("database.db"), Path("images"), Path("masks")
_SEED = 0
# SIFT takes about 0.6 GB a thread at this size.
_FEATURE_SIDE, _MOST_FEATURE_THREADS = 1600, 8
# Global mapping is several times faster. If it poses less than this share, incremental is tried.
_ENOUGH = 0.8
# A finer lens always fits a little better, while its centre drifts. It must earn its place.
_WORTHWHILE, _PHOTOS_FOR_A_LENS = 0.97, 10


def main() -> None:
    job = json.loads(Path("job.json").read_text())
    files, threads = job["files"], job["threads"]
    pycolmap.set_random_seed(_SEED)
    pycolmap.Database.open(_DATABASE).close()
    for group in job["lenses"]:
        pycolmap.import_images(_DATABASE, _IMAGES, pycolmap.CameraMode.SINGLE, group)
    _extract(files, threads)
    _match(files, threads)
    if (model := _map(len(files), threads)) is None:
        return
    model = _with_finer_lenses(model, threads)
    model.extract_colors_for_all_images(_IMAGES)
    names = dict(zip(files, job["names"], strict=True))
    for image in model.images.values():
        image.name = names[image.name]
    Path("model").mkdir()
    model.write("model")


def _extract(files: Sequence[str], threads: int) -> None:
    threads = min(threads, _MOST_FEATURE_THREADS)
    reading = pycolmap.ImageReaderOptions(mask_path=_MASKS if _MASKS.is_dir() else "")
    options = pycolmap.FeatureExtractionOptions(num_threads=threads, max_image_size=_FEATURE_SIDE)
    for some in _in_batches("finding features", files, 4 * threads):
        pycolmap.extract_features(
            _DATABASE, _IMAGES, some, reader_options=reading, extraction_options=options
        )


def _match(files: Sequence[str], threads: int) -> None:
    with pycolmap.Database.open(_DATABASE) as database:
        ids = {image.name: image.image_id for image in database.read_all_images()}

        def descriptors_of(index: int) -> Descriptors:
            found = database.read_descriptors(ids[files[index]]).data
            return np.asarray(found, np.float32).reshape(-1, 128)

        pairs = choose_pairs(len(files), descriptors_of)

    listing = Path("pairs.txt")
    matching = pycolmap.FeatureMatchingOptions(num_threads=threads)
    pairing = pycolmap.ImportedPairingOptions(match_list_path=listing)
    verifying = pycolmap.TwoViewGeometryOptions(ransac={"random_seed": _SEED})
    for some in _in_batches("matching photos", pairs, 100 * threads):
        listing.write_text("".join(f"{files[i]} {files[j]}\n" for i, j in some))
        pycolmap.match_image_pairs(_DATABASE, matching, pairing, verifying)


def _map(count: int, threads: int) -> Any:
    def largest(models: Sequence[Any]) -> Any:
        with_points = [model for model in models if model is not None and model.num_points3D()]
        return max(with_points, key=lambda model: model.num_reg_images(), default=None)

    _report("finding poses", 0, 0)
    pycolmap.calibrate_view_graph(
        _DATABASE, pycolmap.ViewGraphCalibrationOptions(random_seed=_SEED)
    )
    at_once = pycolmap.GlobalPipelineOptions(num_threads=threads, random_seed=_SEED)
    model = largest([*pycolmap.global_mapping(_DATABASE, _IMAGES, "global", at_once).values()])
    if model is not None and model.num_reg_images() >= _ENOUGH * count:
        return model

    _report("finding poses photo by photo", 0, 0)
    in_turn = pycolmap.IncrementalPipelineOptions(num_threads=threads, random_seed=_SEED)
    others = pycolmap.incremental_mapping(_DATABASE, _IMAGES, "incremental", in_turn)
    return largest([model, *others.values()])


def _with_finer_lenses(model: Any, threads: int) -> Any:
    """Mapping is most robust with a centred lens and one coefficient. Some cameras need more."""
    if model.num_reg_images() < _PHOTOS_FOR_A_LENS * model.num_cameras():
        return model
    finer = pycolmap.Reconstruction(model)
    for camera in finer.cameras.values():
        focal, cx, cy, k1 = camera.params
        camera.model = pycolmap.CameraModelId.OPENCV
        camera.params = [focal, focal, cx, cy, k1, 0, 0, 0]
    before, after = _adjust(model, False, threads), _adjust(finer, True, threads)
    return finer if after < _WORTHWHILE * before else model


def _adjust(model: Any, moves_center: bool, threads: int) -> float:
    """Bundle adjustment with a robust loss. Returns the mean error in pixels."""
    options = pycolmap.GlobalMapperOptions().bundle_adjustment
    options.refine_principal_point = moves_center
    options.min_track_length = 2  # Every point counts in the error, so every point must move.
    options.ceres.solver_options.num_threads = threads
    pycolmap.bundle_adjustment(model, options)
    model.update_point_3d_errors()
    return float(model.compute_mean_reprojection_error())


def _in_batches(stage: str, items: Sequence[_T], size: int) -> Iterator[Sequence[_T]]:
    for start in range(0, len(items), size):
        _report(stage, start, len(items))
        yield items[start : start + size]
    _report(stage, len(items), len(items))


def _report(stage: str, done: int, total: int) -> None:
    print(json.dumps([stage, done, total]), flush=True)


if __name__ == "__main__":
    main()

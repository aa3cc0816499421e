"""Whatever a file names or holds, reading it opens no address, runs nothing and waits on nothing.

Each such attempt is stopped inside the process, before it reaches the system.
"""

import json
import os
import pickle
import sys
import warnings
from contextlib import contextmanager, suppress

import pytest
import torch

from backlit.fit.checkpoint import read_checkpoint
from backlit.io import FileError, FileWarning, read_capture, read_image, read_scene

EVENTS = (
    *("socket.", "urllib.", "http.", "ftplib.", "webbrowser.", "pickle."),
    *("subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.startfile"),
)
POSTSCRIPT = b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 6\n%%EndComments\nshowpage\n%%EOF\n"

# Each place where one file names another: the file, the text before and in the name, and its owner.
REFERENCES = {
    "mtllib": ("a.obj", "mtllib ", "a.mtl", "a.obj"),
    "map_Kd": ("a.mtl", "-bm 1 ", "a.png", "a.obj"),
    "TextureFile": ("text.ply", "TextureFile ", "a.png", "text.ply"),
    "buffer": ("a.gltf", '"uri": "', "a.bin", "a.gltf"),
    "image": ("a.gltf", '"uri": "', "a.png", "a.gltf"),
    "file_path": ("transforms.json", '"file_path": "', "images/a.png", "transforms.json"),
    "mask_path": ("transforms.json", '"mask_path": "', "a.png", "transforms.json"),
    "ply_file_path": ("transforms.json", '"ply_file_path": "', "text.ply", "transforms.json"),
    "COLMAP": ("text/images.txt", " 7 ", "a.png", "text/images.txt"),
}
ELSEWHERE = [
    "http://nowhere.invalid/x.png",
    "file://nowhere.invalid/share/x.png",
    "//nowhere.invalid/share/x.png",
    r"\\nowhere.invalid\share\x.png",
    r"/\nowhere.invalid\share\x.png",
    r"\\?\UNC\nowhere.invalid\share\x.png",
    r"\??\UNC\nowhere.invalid\share\x.png",
    "%2F%2Fnowhere.invalid/share/x.png",
    "| echo x.png",
]


class Escape(BaseException):
    """No reader's `except` takes this."""


watching = False


def check_path(path):
    name = "" if isinstance(path, int) else os.fsdecode(path)
    if name.replace("\\", "/").startswith(("//", "/??")):
        raise Escape(f"looked at {name}")


def audit(event, arguments):
    if not watching:
        return
    if event.startswith(EVENTS):
        raise Escape(event)
    if event in ("open", "os.listdir", "os.scandir"):
        check_path(path := arguments[0])
        if event == "open" and os.path.exists(path) and not os.path.isfile(path):
            raise Escape(f"opened {path}")


@pytest.fixture(scope="module", autouse=True)
def _hook():
    sys.addaudithook(audit)


@contextmanager
def confined():
    """Yields the notices. `stat` has no audit event, and on Windows it is enough to connect."""
    global watching
    real_stat = os.stat

    def checked_stat(path, **options):
        check_path(path)
        return real_stat(path, **options)

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always", FileWarning)
        patch.setattr(os, "stat", checked_stat)
        watching = True
        try:
            yield notices
        finally:
            watching = False


def read_all(path):
    if path.suffix in (".json", ".txt", ".bin"):
        return [frame.read() for frame in read_capture(path).frames]
    return read_scene(path)


def assert_not_followed(folder, reference, name):
    file, before, old, owner = REFERENCES[reference]
    spelled = json.dumps(name)[1:-1] if before.endswith('"') else name
    text = (folder / file).read_text()
    assert before + old in text
    (folder / file).write_text(text.replace(before + old, before + spelled, 1))
    if reference == "mtllib":  # It would stand in for a library that is missing.
        (folder / old).unlink(missing_ok=True)
    with confined() as notices, suppress(FileError):
        read_all(folder / owner)
        assert any(each.category is FileWarning for each in notices)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: sys.audit("socket.connect", None, None),
        lambda: sys.audit("subprocess.Popen", "", [], None, None),
        lambda: pickle.loads(pickle.dumps(int)),
        lambda: os.path.exists("//"),
        lambda: os.open(os.devnull, os.O_RDONLY),
    ],
)
def test_the_confinement_holds(attempt):
    with confined(), pytest.raises(Escape):
        attempt()


@pytest.mark.parametrize("reference", REFERENCES)
def test_no_address_is_opened(samples, reference):
    path = samples / REFERENCES[reference][0]
    content = path.read_bytes()
    for name in ELSEWHERE:
        path.write_bytes(content)
        assert_not_followed(samples, reference, name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("kind", ["pipe", "device"])
def test_no_pipe_or_device_is_opened(samples, reference, kind):
    os.mkfifo(samples / "pipe")
    (samples / "device").symlink_to(os.devnull)
    assert_not_followed(samples, reference, str(samples / kind))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize(
    "name",
    ["a.obj", "text.ply", "text.stl", "a.glb", "text/images.txt", "binary/points3D.bin"],
)
def test_a_pipe_in_a_files_place_is_refused(samples, name):
    (samples / name).unlink()
    os.mkfifo(samples / name)
    with confined(), pytest.raises(FileError, match="not an ordinary file"):
        read_capture((samples / name).parent) if "/" in name else read_scene(samples / name)


@pytest.mark.parametrize("reference", ["map_Kd", "TextureFile", "image", "mask_path", "COLMAP"])
def test_postscript_under_a_pictures_name_is_not_run(samples, reference):
    for name in ("a.png", "images/a.png"):
        (samples / name).write_bytes(POSTSCRIPT)
    with confined(), pytest.raises(FileError, match=r"a\.png: is corrupt, or none of PNG"):
        read_all(samples / REFERENCES[reference][3])


def test_postscript_inside_a_model_is_not_run(samples):
    data, picture = ((samples / name).read_bytes() for name in ("a.bin", "a.png"))
    (samples / "a.bin").write_bytes(data.replace(picture, POSTSCRIPT.ljust(len(picture))))
    with confined(), pytest.raises(FileError, match="has a texture that is corrupt, or none of"):
        read_scene(samples / "a.gltf")


@pytest.mark.parametrize("name", ["b.safetensors", "b.pt", "b.pkl", "b.npy", "b.ply", "b.json"])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_pickle_under_any_name_is_not_loaded(tmp_path, name, zipped):
    torch.save({"a": torch.ones(1)}, tmp_path / name, _use_new_zipfile_serialization=zipped)
    for read in (read_scene, read_capture, read_image, lambda path: read_checkpoint(path, "cpu")):
        with confined(), pytest.raises(FileError):
            read(tmp_path / name)

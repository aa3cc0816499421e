"""Small files that claim or expand to gigabytes are refused without that memory."""

import gzip
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
import zstandard

from backlit.io.hdr import _library

MEGABYTE = bytes(2**20)
READER = """
import pathlib, resource, sys
import OpenImageIO, zstandard
from backlit.io import FileError, read_image, read_scene

held = int(pathlib.Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (held + 2**28,) * 2)
for path in map(pathlib.Path, sys.argv[1:]):
    try:
        (read_scene if path.suffix in (".spz", ".sog") else read_image)(path)
    except FileError as error:
        print(error)
"""


def spz_header(version, count):
    return struct.pack("<4sIIBBB", b"NGSP", version, count, 0, 4, 0)


def deflated_zeros(megabytes):
    """Raw Deflate. After a full flush, each block stands alone and can be repeated."""
    packer = zlib.compressobj(wbits=-15)
    return (
        packer.compress(MEGABYTE) + packer.flush(zlib.Z_FULL_FLUSH)
    ) * megabytes + packer.flush()


def png(side, data):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0), b"IDAT" + data, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each))
        for each in chunks
    )


def write_files(folder):
    (folder / "claims.spz").write_bytes(gzip.compress(spz_header(3, 2**27) + b"\0"))
    zeros = gzip.compress(MEGABYTE) * 2048
    (folder / "expands.spz").write_bytes(gzip.compress(spz_header(3, 1) + b"\0") + zeros)
    packer = zstandard.ZstdCompressor(1).compressobj()
    stream = b"".join([*(packer.compress(MEGABYTE) for _ in range(512)), packer.flush()])
    table = struct.pack("<BI12x", 5, 32) + struct.pack("<QQ", len(stream), 9) * 5
    (folder / "streams.spz").write_bytes(spz_header(4, 1) + table + stream * 5)

    for name, stated in (("claims.sog", 2**31), ("understates.sog", 100)):
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("meta.json", deflated_zeros(2048))
            (member,) = archive.infolist()
            member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, stated
    with zipfile.ZipFile(folder / "picture.sog", "w") as archive:
        meta = {"version": 2, "count": 1, "means": {"files": ["a.png"]}}
        archive.writestr("meta.json", json.dumps(meta))
        archive.writestr("a.png", png(9000, b"\x78\x9c" + deflated_zeros(64)))

    (folder / "claims.png").write_bytes(png(9000, zlib.compress(b"\0")))
    (folder / "expands.png").write_bytes(png(23000, b"\x78\x9c" + deflated_zeros(2048)))
    (folder / "claims.hdr").write_bytes(
        b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 30000 +X 30000\n"
    )
    _library().ImageBuf(np.zeros((7, 7, 3), np.float32)).write(str(exr := folder / "claims.exr"))
    small, large = (struct.pack("<4i", 0, 0, last, last) for last in (6, 19999))
    exr.write_bytes(exr.read_bytes().replace(small, large) + MEGABYTE)
    return sorted(folder.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_each_is_refused_within_256_mb(tmp_path):
    files = write_files(tmp_path)
    command = [sys.executable, "-c", READER, *files]
    lines = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()
    assert [line.partition(": ")[0] for line in lines] == [str(each) for each in files]
    assert not any("memory" in line.lower() or "alloc" in line for line in lines)

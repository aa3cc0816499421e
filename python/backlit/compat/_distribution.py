"""What `importlib.metadata` says of a peer that is replaced."""

import os
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path


@dataclass
class PeerDistribution(Distribution):
    peer: str
    release: str

    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        return (
            f"Metadata-Version: 2.1\nName: {self.peer}\nVersion: {self.release}\n"
            f"Summary: backlit's drop-in for {self.peer}\n"
        )

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path

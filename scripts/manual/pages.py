"""An MkDocs hook that adds what lies outside `docs`: the README, the changelog and the examples."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    beside = {"index.md": ROOT / "README.md", "CHANGELOG.md": ROOT / "CHANGELOG.md"}
    beside |= {p.relative_to(ROOT).as_posix(): p for p in ROOT.glob("examples/**/*.*")}
    for name, path in beside.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Links are written for the checkout. In the site, all of these stand side by side."""
    return markdown.replace("](docs/", "](").replace("](../examples/", "](examples/")

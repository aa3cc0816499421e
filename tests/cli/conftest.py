import shutil

import pytest

from backlit.cli import main
from sample_scenes import CUBE_OBJ


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with a cube in it, and gives its exit code and output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cube.obj").write_text(CUBE_OBJ)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, headless, which can reach nothing but this machine's loopback."""
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs Chromium")
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page of 720 x 480 with a touch screen. An error in its scripts fails the test."""
    page = browser.new_page(viewport={"width": 720, "height": 480}, has_touch=True)
    page.set_default_timeout(120_000)
    errors = []
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert not errors

"""`python -m backlit.compat`. Importing `nvdiffrast` alone is quick, since it loads no PyTorch."""

import os
import subprocess
import sys
import textwrap

import pytest


def launch(folder, program):
    (folder / "program.py").write_text(textwrap.dedent(program))
    command = [sys.executable, "-m", "backlit.compat", "program.py"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_have_the_drop_ins(tmp_path, method):
    program = f"""
        import multiprocessing, nvdiffrast

        def work():
            print(nvdiffrast.__version__)

        if __name__ == "__main__":
            worker = multiprocessing.get_context({method!r}).Process(target=work)
            worker.start()
            worker.join()
    """
    assert launch(tmp_path, program) == ["0.4.0"]


def test_a_program_may_start_itself_again_and_again(tmp_path):
    program = """
        import subprocess, sys, nvdiffrast

        if len(sys.argv) < 3:
            subprocess.run([sys.executable, *sys.argv, "again"], check=True)
        print(len(sys.argv), nvdiffrast.__version__)
    """
    assert launch(tmp_path, program) == ["3", "0.4.0", "2", "0.4.0", "1", "0.4.0"]


def test_children_keep_the_users_path_and_sitecustomize(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("OWNER = 'user'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    program = """
        import subprocess, sys
        child = "import sys, nvdiffrast; print(sys.modules['sitecustomize'].OWNER)"
        subprocess.run([sys.executable, "-c", child], check=True)
    """
    assert launch(tmp_path, program) == ["user"]


def test_a_python_without_backlit_starts_undisturbed(tmp_path):
    program = """
        import os, subprocess, venv
        venv.create("other", symlinks=True)
        startup = os.environ["PYTHONPATH"].split(os.pathsep)[0]
        child = "from importlib.util import find_spec; print(find_spec('nvdiffrast'))"
        subprocess.run(["other/bin/python", "-c", child], env={"PYTHONPATH": startup}, check=True)
    """
    assert launch(tmp_path, program) == ["None"]


def test_metadata_answers_for_the_peers_by_name_only(tmp_path):
    program = """
        from importlib.metadata import distributions, version
        print(*map(version, ["nvdiffrast", "GSplat", "diff-gaussian-rasterization"]))
        print(any("drop-in for" in (each.read_text("METADATA") or "") for each in distributions()))
    """
    assert launch(tmp_path, program) == ["0.4.0", "1.5.3", "0.0.0", "False"]

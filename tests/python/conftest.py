"""What the Python tests share: the --slow option, the CLI and the examples."""

import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fxir

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--slow"):
        return
    config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
    items[:] = [item for item in items if not item.get_closest_marker("slow")]


def run_program(command, *, check=True, **options):
    """subprocess.run with text captured. A failure shows what the program printed."""
    options = {"capture_output": True, "text": True, **options}
    result = subprocess.run([os.fspath(word) for word in command], **options)
    if check and result.returncode != 0:
        pytest.fail(f"{result.args} ended with {result.returncode}\n{result.stdout}{result.stderr}")
    return result


@pytest.fixture(scope="session")
def run():
    """run(*command, check=True, **options_of_subprocess_run) gives the CompletedProcess."""
    return lambda *command, **options: run_program(command, **options)


@pytest.fixture(scope="session")
def source_dir():
    return ROOT


@pytest.fixture(scope="session")
def build_dir():
    """The CMake build folder that fxir was imported from, or else that of ./dev."""
    folder = Path(fxir.__file__).parents[2]
    return folder if (folder / "CMakeCache.txt").exists() else ROOT / "build" / "release"


@pytest.fixture(scope="session")
def cli_path(build_dir):
    """The `fxir` command of this environment."""
    installed = Path(sys.executable).with_name("fxir")
    return installed if installed.exists() else build_dir / "bin" / "fxir"


@pytest.fixture(scope="session")
def cli(cli_path):
    """cli("lint", path) runs the `fxir` command as `run` does."""
    return lambda *args, **options: run_program([cli_path, *args], **options)


@pytest.fixture
def run_example(build_dir, tmp_path, monkeypatch, capsys):
    """run_example("NAME.cc" or "NAME.py", *args) runs it in tmp_path and gives what it printed.

    A script runs in this process, which saves importing torch again.
    """

    def run_one(name, *args):
        monkeypatch.chdir(tmp_path)
        source = ROOT / "examples" / name
        if source.suffix == ".cc":
            return run_program([build_dir / "examples" / source.stem, *args]).stdout
        monkeypatch.setattr(sys, "argv", [os.fspath(word) for word in (source, *args)])
        capsys.readouterr()
        runpy.run_path(str(source), run_name="__main__")
        return capsys.readouterr().out

    return run_one


@pytest.fixture(scope="session")
def built_examples(tmp_path_factory):
    """A folder with the plugins and extension modules of examples/, built as a user would."""
    output = tmp_path_factory.mktemp("built")

    def ask(module, flag):
        return run_program([sys.executable, "-m", module, flag]).stdout.strip()

    settings = [
        "-DCMAKE_BUILD_TYPE=None",
        "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF",
        f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={output}",
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-Dfxir_DIR={ask('fxir', '--cmake-dir')}",
        f"-Dnanobind_DIR={ask('nanobind', '--cmake_dir')}",
        f"-Dpybind11_DIR={ask('pybind11', '--cmakedir')}",
    ]

    def build(project):
        folder = output / "projects" / project.name
        run_program(["cmake", "-S", project, "-B", folder, "-G", "Ninja", *settings])
        run_program(["cmake", "--build", folder])

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, [file.parent for file in ROOT.glob("examples/*/CMakeLists.txt")]))
    return output

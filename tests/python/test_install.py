"""The package as it is installed: its files, its command, its neighbours and the demo."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import fxir

PACKAGE = Path(fxir.__file__).parent
PROTOBUF_SHUTDOWN = "_ZN6google8protobuf23ShutdownProtobufLibraryEv"
ROUND_TRIP = """
m = fxir.parse("graph():\\n %x = placeholder[target=x]\\n return x")
assert fxir.from_bytes(m.to_bytes()).to_text() == m.to_text()
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="concerns Linux's loader")


@pytest.fixture
def wheel_files():
    if not any(PACKAGE.parent.glob("fxir-*.dist-info")):
        pytest.skip("fxir was imported from a build folder")
    return {str(file) for file in metadata.files("fxir")}


def test_the_demo_gets_the_expected_numbers(run_example, build_dir, cli_path, monkeypatch):
    monkeypatch.setenv("PATH", str(cli_path.parent), prepend=os.pathsep)
    output = run_example("demo.py", build_dir / "examples" / "edit_resnet")
    before, after = output.split("After edit_resnet")
    assert "call_module[target=relu]" in before
    assert "call_module[target=clip]" in after
    assert float(re.search(r"original model: +(\S+)", after)[1]) > 0.1
    assert "aten.convolution.default" in after.split("$ fxir plan")[1]
    assert "The numbers match." in after


@linux_only
def test_cpp_programs_link_neither_torch_nor_python(run, build_dir):
    for program in ("examples/edit_resnet", "bin/fxir"):
        lines = run("ldd", build_dir / program).stdout.splitlines()
        libraries = " ".join(line.split()[0] for line in lines)
        assert "libfxir" in libraries
        assert not re.search("torch|c10|python", libraries)


def test_one_version(cli, source_dir):
    assert f'\nversion = "{fxir.__version__}"' in (source_dir / "pyproject.toml").read_text()
    assert fxir.__version__ in cli("--version").stdout


def test_the_wheel_is_complete(wheel_files):
    assert wheel_files >= {
        "fxir/_native.pyi",
        "fxir/bin/fxir",
        "fxir/include/fxir/fxir.h",
        "fxir/include/fxir/interop/extension/pybind11.h",
        "fxir/lib/cmake/fxir/fxirConfig.cmake",
        "fxir/py.typed",
        "fxir/share/fxir/fxir.proto",
    }
    assert [file for file in wheel_files if "/internal/" in file] == []


def test_the_umbrella_header_includes_the_public_api(source_dir):
    folders = ("ir", "serialization", "passes")
    headers = [h for folder in folders for h in (source_dir / folder).rglob("*.h")]
    public = {h for h in headers if "internal" not in h.relative_to(source_dir).parts}
    reached, pending = set(), [source_dir / "interop" / "fxir.h"]
    while pending:
        names = re.findall(r'#include "fxir/(\w+/.+)"', pending.pop().read_text())
        found = {source_dir / name for name in names} - reached
        reached |= found
        pending += found
    assert reached & set(headers) == public


def test_the_command_ends_quietly_when_its_reader_does(cli):
    reader, writer = os.pipe()
    os.close(reader)
    result = cli("--help", check=False, capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == ""


def test_a_missing_dependency_is_named_with_its_packages(run, source_dir, tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("absl", "CLI11")]
    result = run("cmake", "-S", source_dir, "-B", tmp_path, *hidden, check=False)
    assert result.returncode != 0
    assert "apt install libabsl-dev libcli11-dev" in result.stderr
    assert "brew install abseil cli11" in result.stderr
    assert "conda install -c conda-forge libabseil cli11" in result.stderr


@pytest.mark.parametrize("torch_is_global", ["", pytest.param("1", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "order", ["fxir, torch, onnx, google.protobuf.message", "onnx, google.protobuf, torch, fxir"]
)
def test_any_import_order_works(run, order, torch_is_global):
    script = f"""import {order}
{ROUND_TRIP}
assert m.to_fx()(torch.ones(1)) == 1
assert onnx.load_from_string(onnx.ModelProto(ir_version=7).SerializeToString()).ir_version == 7
"""
    run(sys.executable, "-c", script, env={**os.environ, "TORCH_USE_RTLD_GLOBAL": torch_is_global})


@linux_only
class TestAnotherGlobalProtobuf:
    """As conda's torch brings one under TORCH_USE_RTLD_GLOBAL=1."""

    @pytest.fixture
    def build_library(self, run, tmp_path):
        def build(name, source):
            path = tmp_path / name
            run("c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", path, input=source)
            return path

        return build

    @pytest.fixture
    def load_it(self, run, build_library):
        """Code that loads a library in which each protobuf function that fxir calls aborts."""
        ours = re.search(r"=> (\S+/libfxir\S+)", run("ldd", fxir._native.__file__).stdout)[1]
        called = re.findall(r"_ZNK?6google8protobuf\w+", run("nm", "-Du", ours).stdout)
        assert called
        source = "\n".join(
            f'extern "C" void {name}() {{ __builtin_abort(); }}'
            for name in {*called, PROTOBUF_SHUTDOWN}
        )
        path = build_library("libother_protobuf.so", source)
        return f"import ctypes; ctypes.CDLL({str(path)!r}, ctypes.RTLD_GLOBAL)"

    def test_is_not_used(self, run, load_it):
        run(sys.executable, "-c", f"{load_it}\nimport fxir\n{ROUND_TRIP}")

    def test_is_refused_if_malloc_is_replaced_too(self, run, load_it, build_library):
        # The function by which an allocator is recognised.
        source = 'extern "C" unsigned long malloc_usable_size(void*) { return 0; }'
        allocator = build_library("liballocator.so", source)
        env = {**os.environ, "LD_PRELOAD": str(allocator)}
        result = run(sys.executable, "-c", f"{load_it}\nimport fxir", env=env, check=False)
        assert "ImportError" in result.stderr
        assert "import fxir first" in result.stderr
        run(sys.executable, "-c", f"import fxir\n{load_it}\n{ROUND_TRIP}", env=env)


@linux_only
def test_the_interpreters_own_cpp_runtime_is_the_one_loaded(run, tmp_path):
    """conda's Python names a folder with a newer libstdc++, without which its torch cannot load."""
    runtime = run("c++", "-print-file-name=libstdc++.so.6").stdout.strip()
    own_runtime = shutil.copy(runtime, tmp_path)
    python = shutil.copy(Path(sys.executable).resolve(), tmp_path)
    patchelf = Path(metadata.distribution("patchelf").locate_file("../../../bin/patchelf"))
    run(patchelf, "--force-rpath", "--add-rpath", tmp_path, python)
    settings = {"PYTHONHOME": sys.base_prefix, "PYTHONPATH": str(PACKAGE.parent)}
    script = "import fxir; print(open('/proc/self/maps').read())"
    assert own_runtime in run(python, "-c", script, env=settings).stdout

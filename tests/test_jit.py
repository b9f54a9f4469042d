"""The cache of machine code, on a copy of the package with one small kernel added."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import genrestream
import pytest
from genrestream.common import jit

PACKAGE = Path(genrestream.__file__).parent
# Between them, these run every kernel.
CHECKED = (
    "descriptors/test_texture.py::test_each_version_of_a_family_keeps_its_values",
    "model/test_genre_model.py::test_stored_models_keep_opening_and_keep_their_answers",
    "tagging/test_tagger.py::test_block_size_changes_no_event",
)
KERNEL = """
from ..common.jit import kernel
from ..model.constant import VALUE

@kernel
def answer():
    return VALUE

print(answer(), "cached" if answer.stats.cache_hits else "compiled")
"""
# Permissions do not stop root, so numba's trial of the folder is made to fail.
NOT_ROOT = """
import tempfile
real = tempfile.TemporaryFile
tempfile.TemporaryFile = lambda dir: real(dir=dir.replace("__pycache__", "missing"))
from . import probe
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "genrestream"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "audio/probe.py").write_text(KERNEL)
    (copy / "model/constant.py").write_text("VALUE = 1")
    return copy


def run(package, module="probe", **variables):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-m", f"genrestream.audio.{module}"]
    return subprocess.check_output(command, cwd=package.parent, env=env | variables, text=True)


def test_an_upgrade_of_another_file_replaces_the_machine_code(package):
    assert run(package) == "1 compiled\n"
    before = len(list(package.glob("audio/__pycache__/*")))
    (package / "cli/new.py").touch()
    assert run(package) == "1 cached\n"
    (package / "model/constant.py").write_text("VALUE = 2")
    assert run(package) == "2 compiled\n"
    assert len(list(package.glob("audio/__pycache__/*"))) == before


def test_an_install_that_cannot_be_written_to_works(package, tmp_path):
    (package / "audio/__pycache__").touch()  # unlike permissions, a file in the way stops root too
    (tmp_path / "no home").touch()
    for home, second in (("home", "cached"), ("no home", "compiled")):
        folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / home))
        assert [run(package, **folders) for _ in range(2)] == ["1 compiled\n", f"1 {second}\n"]


def test_a_user_who_cannot_write_to_the_install_loads_what_was_compiled_there(package, tmp_path):
    (package / "audio/user.py").write_text(NOT_ROOT)
    assert run(package) == "1 compiled\n"
    (tmp_path / "no home").touch()
    for home in ("home", "no home"):
        folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / home))
        assert run(package, "user", **folders) == "1 cached\n"
    assert (tmp_path / "home/numba").exists()  # so it did take the install for read-only


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("bytes_left", [0, 100])
def test_a_damaged_cache_file_is_replaced(package, suffix, bytes_left):
    assert run(package) == "1 compiled\n"
    (file,) = package.glob(f"audio/__pycache__/*.{suffix}")
    os.truncate(file, bytes_left)
    assert [run(package) for _ in range(2)] == ["1 compiled\n", "1 cached\n"]


def test_other_users_of_numba_keep_their_cache_settings(package):
    code = "import numba\nfrom . import probe\nprint(repr(numba.config.CACHE_LOCATOR_CLASSES))"
    (package / "audio/user.py").write_text(code)
    assert run(package, "user") == "1 compiled\n''\n"


def test_loading_the_kernels_does_not_import_scipys_slow_linear_algebra(with_scipy):
    code = "import sys; from genrestream.cli.compile import compile; compile(); print(*sys.modules)"
    for _ in ("perhaps compiling", "loading"):
        modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "scipy.linalg" not in modules


def test_llvm_and_raw_lanes_appear_only_in_simd():
    pattern = re.compile(
        r"^\s*(from|import) (llvmlite|numba\.extending|[\w.]*lanes\b)", re.MULTILINE
    )
    users = {
        file.parent.name
        for file in PACKAGE.rglob("*.py")
        if pattern.search(file.read_text("utf-8"))
    }
    assert users == {"simd"}


def test_the_kernels_stay_in_bounds_and_keep_their_values_on_a_generic_cpu(
    tmp_path, unmeasured, with_scipy
):
    env = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    tests = [Path(__file__).parent / name for name in CHECKED]
    command = [sys.executable, "-m", "pytest", "-n0", "-q", "-p", "no:cacheprovider", *tests]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    past_the_end = (
        "from genrestream.descriptors.simd.sheets import new_sheet, np, apply_filters\n"
        "apply_filters(sheet := new_sheet(1, 48), np.array([[0, 2]]), sheet, sheet)"
    )
    result = subprocess.run([sys.executable, "-c", past_the_end], env=env, capture_output=True)
    assert b"IndexError" in result.stderr


def test_the_key_covers_every_module_with_a_kernel_and_all_that_they_import():
    modules = [
        ".".join(("genrestream", *file.relative_to(PACKAGE).with_suffix("").parts))
        for file in PACKAGE.rglob("*.py")
        if re.search(r"^\s*(@kernel|(from|import) numba)", file.read_text("utf-8"), re.MULTILINE)
    ]
    code = (
        f"import sys, {', '.join(modules)}\n"
        "for name, module in list(sys.modules.items()):\n"
        "    if name.startswith('genrestream'): print(module.__file__)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert set(map(Path, loaded)) - set(jit.kernel_sources()) == set()


def test_a_command_starts_no_threads_for_blas_and_loads_kernels_without_the_compiler(beat_wav):
    code = (
        "import atexit, sys, psutil\n"
        "from genrestream.__main__ import main\n"
        "process, compiler = psutil.Process(), 'numba.cpython.cmathimpl'\n"
        "atexit.register(lambda: print(process.num_threads(), compiler in sys.modules))\n"
        "main()"
    )
    env = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    for _ in ("may compile", "cached"):
        command = [sys.executable, "-c", code, "classify", beat_wav]
        output = subprocess.check_output(command, env=env, text=True)
    assert output.endswith("1 False\n")

"""Running make and other tools, as a user would."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("GPUANN_BUILD", ROOT / "build")).resolve()
LIBRARY = BUILD / "lib" / "libgpuann.so"
VERSION = re.search(r'GPUANN_VERSION "(.*)"', (ROOT / "include/gpuann.h").read_text())[1]

# What started these tests must not reach the programs that they start.
HIDDEN = {"MAKEFLAGS", "MAKELEVEL", "CUDA_ARCHS", "WERROR", "SUDO_UID", "GPUANN_LIBRARY"}


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def attempt(*command, cwd=None, **settings):
    inherited = {name: value for name, value in os.environ.items() if name not in HIDDEN}
    environment = inherited | {name: str(value) for name, value in settings.items()}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def output(*command, **settings):
    result = attempt(*command, **settings)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(build, *arguments, **settings):
    return output("make", "-C", ROOT, f"BUILD={build}", *arguments, **settings)


def make_from_build(*arguments):
    """Compiles nothing, since the build may have been carried here without its objects."""
    return make(BUILD, "--assume-old=binaries", *arguments)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def fake_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path

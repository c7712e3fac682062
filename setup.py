"""Builds the C++ with CMake, against the TensorFlow that this Python imports."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    def run(self) -> None:
        if importlib.util.find_spec("tensorflow") is None:
            sys.exit(
                "tf_plugin is built against your own TensorFlow. Install tensorflow or "
                "tensorflow-cpu, then run pip install with --no-build-isolation."
            )
        build = os.environ.get("TF_PLUGIN_BUILD_DIR") or self.build_temp
        package = Path(self.get_ext_fullpath("tf_plugin._native")).resolve().parent
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count())
        for arguments in (
            ["-S", ROOT, "-B", build, f"-DPython_EXECUTABLE={sys.executable}"],
            ["--build", build, "--target", "_native", "--parallel", jobs],
            ["--install", build, "--prefix", package],
        ):
            subprocess.run(["cmake", *map(str, arguments)], check=True)


setup(ext_modules=[Extension("tf_plugin._native", sources=[])], cmdclass={"build_ext": CMakeBuild})

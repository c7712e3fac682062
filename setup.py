"""Builds the C++ with CMake, against the TensorFlow of the Python that runs pip."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import cast

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.egg_info import egg_info

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    def run(self) -> None:
        package = Path(self.get_ext_fullpath("tf_plugin._native")).resolve().parent
        self.compile_into(package)
        if not self.inplace:
            self.pack_sources(package / "source.tar.gz")

    def compile_into(self, package: Path) -> None:
        build = Path(os.environ.get("TF_PLUGIN_BUILD_DIR") or self.build_temp)
        # It names the tools of an earlier isolated build, which pip has deleted.
        (build / "CMakeCache.txt").unlink(missing_ok=True)
        if shutil.which("ninja"):
            os.environ.setdefault("CMAKE_GENERATOR", "Ninja")
        # pip's isolation hides the user's packages through PYTHON* variables; -E ignores them.
        flags = "" if importlib.util.find_spec("tensorflow") else "-E"
        python = [f"-DPython_EXECUTABLE={sys.executable}", f"-DTF_PLUGIN_PYTHON_FLAGS={flags}"]
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count())
        for arguments in (
            ["-S", ROOT, "-B", build, *python],
            ["--build", build, "--target", "package_files", "--parallel", jobs],
            ["--install", build, "--prefix", package],
        ):
            if subprocess.run(["cmake", *map(str, arguments)]).returncode:
                sys.exit("tf_plugin could not be built; CMake's output above says why.")

    def pack_sources(self, path: Path) -> None:
        """With these, any install can be rebuilt for another TensorFlow, a wheel too."""
        self.run_command("egg_info")
        manifest = cast(egg_info, self.get_finalized_command("egg_info"))
        with tarfile.open(path, "w:gz") as archive:
            for name in manifest.filelist.files:
                if ".egg-info/" not in name:
                    archive.add(name, f"tf_plugin/{name}")


setup(ext_modules=[Extension("tf_plugin._native", sources=[])], cmdclass={"build_ext": CMakeBuild})

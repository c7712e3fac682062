"""Finds the compiled code, and loads it if it was built for this TensorFlow."""

import functools
import importlib
import importlib.util
import shlex
import sys
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parent


def library_path() -> Path:
    """The library for TensorFlow to load. It checks the version itself."""
    return _PACKAGE / "libtf_plugin_entry.so"


@functools.cache
def native() -> Any:
    """The extension module, whose symbols resolve against the loaded TensorFlow.

    If there is no TensorFlow, or another one, the ImportError gives the command to run.
    """
    built = (_PACKAGE / "tensorflow_version.txt").read_text(encoding="utf-8").strip()
    if importlib.util.find_spec("tensorflow") is None:
        raise ModuleNotFoundError(
            "tf_plugin needs TensorFlow. Install it with: " + _pip_install(f"tensorflow=={built}"),
            name="tensorflow",
        )
    running = importlib.import_module("tensorflow").__version__
    # Even a patch release makes no promise about the C++ interface.
    if running != built:
        raise _unusable(f"tf_plugin was built for TensorFlow {built}, but this is {running}")
    try:
        return importlib.import_module("tf_plugin._native")
    except ImportError as error:  # One version can be compiled in several ways.
        raise _unusable(f"tf_plugin does not load with this build of TensorFlow {built}") from error


def _unusable(problem: str) -> ImportError:
    # entry/entry.cc gives the same command. Only an editable install has no archive.
    archive = _PACKAGE / "source.tar.gz"
    source = [str(archive)] if archive.exists() else ["--editable", str(_PACKAGE.parent)]
    command = _pip_install("--force-reinstall", "--no-deps", "--no-cache-dir", *source)
    return ImportError(f"{problem}. Rebuild it with: {command}", name="tf_plugin._native")


def _pip_install(*arguments: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", *arguments])

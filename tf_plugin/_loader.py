"""Finds and loads the compiled code."""

import functools
import importlib
from pathlib import Path
from typing import Any


def library_path() -> Path:
    return Path(__file__).resolve().with_name("libtf_plugin.so")


@functools.cache
def native() -> Any:
    """The extension module, whose symbols resolve against the loaded TensorFlow."""
    importlib.import_module("tensorflow")
    return importlib.import_module("tf_plugin._native")

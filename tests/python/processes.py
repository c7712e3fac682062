"""Runs code in a new process, for what can happen only once in one."""

import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

_FOLDERS = [str(Path(__file__).parents[2]), str(Path(__file__).parent)]
_SECONDS = 300
_LIBRARY = "TF_PLUGGABLE_DEVICE_LIBRARY_PATH"


def run_from_scratch(code, **environment):
    """For what must come before the import of TensorFlow, which takes seconds."""
    # TensorFlow would import Keras, which takes a third of that time.
    start = "import gc, sys; gc.disable(); sys.modules['keras'] = None\n"
    result = subprocess.run(
        [sys.executable, "-c", start + textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(_FOLDERS)} | environment,
        capture_output=True,
        text=True,
        timeout=_SECONDS,
    )
    assert result.returncode == 0, result.stderr
    return result


def run_after_import(code, **environment):
    """In a fork of a process that has imported TensorFlow, and done nothing else."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow"])
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        arguments = textwrap.dedent(code), dict(os.environ) | environment, streams
        child = context.Process(target=_run_as_child, args=arguments)
        child.start()
        child.join(_SECONDS)
        child.kill()
        result = subprocess.CompletedProcess(code, child.exitcode, *map(Path.read_text, streams))
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def _run_as_child(code, environment, streams):
    from tensorflow.python.framework.load_library import load_pluggable_device_library

    gc.disable()
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # It may have been chosen under another TMPDIR.
    if _LIBRARY in environment:  # As the import does, once all of TensorFlow is there.
        load_pluggable_device_library(environment[_LIBRARY])
    exec(code, {"__name__": "__main__"})

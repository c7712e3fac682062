import functools
import subprocess
from pathlib import Path

import pytest
import tensorflow as tf


@pytest.fixture(scope="session")
def host_device(tmp_path_factory):
    """Builds host_device.cc with the given macros, and gives the library's path."""

    @functools.cache
    def build(*macros):
        library = tmp_path_factory.mktemp("device") / "host_device.so"
        command = ["c++", "-shared", "-fPIC", "-DNDEBUG", "-w", "-o", library]
        command += [f"-D{name}" for name in macros]
        command += [Path(__file__).with_name("host_device.cc"), *tf.sysconfig.get_compile_flags()]
        command += [*tf.sysconfig.get_link_flags(), "-l:libtensorflow_cc.so.2"]
        subprocess.run(command, check=True)
        return str(library)

    return build

"""A copy of the package under a TensorFlow that it does not fit. See also tests/install."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from processes import run_after_import, run_from_scratch

import tf_plugin

REINSTALL = [sys.executable, "-m", "pip", "install", "--force-reinstall", "--no-deps"]
MISMATCH = f"built for TensorFlow 2.3.4, but this is {tf.__version__}."


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "site packages" / "tf_plugin"
    shutil.copytree(Path(tf_plugin.__file__).parent, copy)
    (copy / "source.tar.gz").touch()
    return copy


@pytest.fixture
def first_use(package):
    """The message of the ImportError that `call` raises."""

    def run(call, before="", start=run_after_import):
        return start(f"""
            import sys
            sys.path.insert(0, {str(package.parent)!r})
            import tf_plugin
            {before}
            try:
                {call}
            except ImportError as error:
                print(error)
            assert "libtf_plugin.so" not in open("/proc/self/maps").read()
        """).stdout

    return run


@pytest.fixture
def warnings_on_import():
    """What the plugin says when TensorFlow loads it, given how many products must run."""

    def run(library, products):
        result = run_after_import(
            f"from layer_twice import *; assert products_in_function() == {products}",
            TF_PLUGGABLE_DEVICE_LIBRARY_PATH=str(library),
        )
        return [line for line in result.stderr.splitlines() if line.startswith("tf_plugin is off")]

    return run


def command_in(message):
    return shlex.split(message.partition(" with: ")[2])


@pytest.mark.parametrize("editable", [False, True])
def test_both_routes_name_the_versions_and_the_same_command(
    package, first_use, warnings_on_import, editable
):
    (package / "tensorflow_version.txt").write_text("2.3.4\n")
    source = [str(package / "source.tar.gz")]
    if editable:
        (package / "source.tar.gz").unlink()
        source = ["--editable", str(package.parent)]
    [warning] = warnings_on_import(package / "libtf_plugin_entry.so", products=2)
    for message in (first_use("tf_plugin.enable()"), warning):
        assert MISMATCH in message
        assert command_in(message) == [*REINSTALL, "--no-cache-dir", *source]


def test_a_library_that_does_not_load_asks_for_a_rebuild(package, first_use, warnings_on_import):
    (package / "libtf_plugin.so").write_bytes(b"")
    [warning] = warnings_on_import(package / "libtf_plugin_entry.so", products=2)
    for message in (first_use("tf_plugin.enable()"), warning):
        assert command_in(message)[: len(REINSTALL)] == REINSTALL


def test_a_missing_tensorflow_is_named_with_the_version_to_install(first_use):
    message = first_use("tf_plugin.disable()", "sys.modules['tensorflow'] = None", run_from_scratch)
    assert message.startswith("tf_plugin needs TensorFlow.")
    assert command_in(message)[-1] == f"tensorflow=={tf.__version__}"


def test_a_copy_beside_the_package_works(package, warnings_on_import):
    folder = package.with_name("tensorflow-plugins")
    folder.mkdir()
    shutil.copy(package / "libtf_plugin_entry.so", folder)
    assert warnings_on_import(folder, products=1) == []


def test_two_stray_copies_say_so_and_abort_nothing(package, warnings_on_import, tmp_path):
    folder = tmp_path / "stray"
    folder.mkdir()
    for name in ("a.so", "b.so"):
        shutil.copy(package / "libtf_plugin_entry.so", folder / name)
    warnings = warnings_on_import(folder, products=2)
    assert ["instead of copying" in warning for warning in warnings] == [True, True]

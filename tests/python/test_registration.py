"""Each way into a process, and each clash that TensorFlow would abort on."""

import shutil
import subprocess
from pathlib import Path

import pytest
import tensorflow as tf
from acceptance import rejections
from processes import run_after_import, run_from_scratch

from tf_plugin._cli import main

# A Grappler plugin for the CPU that answers every graph with the given bytes.
OTHER_PLUGIN = r"""
#include <cstring>
#include "tensorflow/c/experimental/grappler/grappler.h"
void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status*) {
  params->device_type = "CPU";
  params->optimizer->optimize_func = [](void*, const TF_Buffer* in, const TF_GrapplerItem*,
                                        TF_Buffer* out, TF_Status*) {
    *out = {in->data, in->length, nullptr};
    const char dangling[] = "\x0a\x11\x0a\x01n\x12\x03Neg\x1a\x07nowhere";
    if (BROKEN) *out = {strdup(dangling), sizeof dangling - 1, nullptr};
  };
}
"""


@pytest.fixture
def library(capsys):
    main(["library-path"])
    return capsys.readouterr().out.strip()


def other_plugin(folder, broken=False):
    path = folder / "other.so"
    subprocess.run(
        [
            "c++",
            "-shared",
            "-fPIC",
            f"-DBROKEN={int(broken)}",
            "-o",
            path,
            "-xc++",
            "-",
            *tf.sysconfig.get_compile_flags(),
        ],
        input=OTHER_PLUGIN,
        text=True,
        check=True,
    )
    return str(path)


def test_importing_changes_nothing(library):
    assert Path(library).is_file()
    run_from_scratch("""
        import sys, tf_plugin, tf_plugin._cli
        tf_plugin._cli.main(["library-path"])
        assert "tensorflow" not in sys.modules
        from layer_twice import *
        with tf_plugin.record() as runs:
            assert products_in_function() == 2
        assert not runs
    """)


def test_the_environment_variable_needs_no_code_and_works_beside_enable(library):
    result = run_from_scratch(
        """
        import sys
        from layer_twice import *
        assert (products_in_function(), products_in_session()) == (1, 1)
        tf.config.optimizer.set_experimental_options({"use_plugin_optimizers": False})
        assert (products_in_function(), products_in_session()) == (2, 2)
        assert "tf_plugin" not in sys.modules
        import tf_plugin
        tf_plugin.disable()
        assert products_in_function() == 2
        tf_plugin.enable()
        tf_plugin.enable()
        with tf_plugin.record() as runs:
            assert products_in_function() == 1
        assert [run.adapter for run in runs].count("early") == 1
        """,
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=library,
        TF_PLUGIN_OPTIONS="log=true",
    )
    assert "(early): " in result.stderr
    assert rejections(result.stderr) == []


def test_two_copies_of_the_library_and_bad_options_abort_nothing(library, tmp_path):
    for name in ("a.so", "b.so"):
        shutil.copy(Path(library).with_name("libtf_plugin.so"), tmp_path / name)
    result = run_after_import(
        """
        import os
        from layer_twice import *
        assert products_in_function() == 2
        del os.environ["TF_PLUGIN_OPTIONS"]
        import tf_plugin
        tf_plugin.enable()
        assert products_in_function() == 1
        """,
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=str(tmp_path),
        TF_PLUGIN_OPTIONS="typo=1",
    )
    assert "no option 'typo'" in result.stderr


def test_another_plugin_holds_the_cpu(tmp_path):
    result = run_after_import(
        """
        import tf_plugin
        from layer_twice import *
        tf_plugin.enable()
        assert products_in_function() == 1
        assert products_in_session() == 2
        assert products_in_session(tf_plugin.session_config()) == 1
        """,
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=other_plugin(tmp_path),
    )
    assert "another Grappler plugin holds the CPU" in result.stderr


def test_the_tests_would_notice_a_rejected_graph(tmp_path):
    result = run_after_import(
        "from layer_twice import *; products_in_function()",
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=other_plugin(tmp_path, broken=True),
    )
    assert rejections(result.stderr)

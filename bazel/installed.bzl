"""The TensorFlow and pybind11 of the Python that PYTHON_BIN_PATH names (default: python3)."""

def _run_python(context, *arguments):
    python = context.getenv("PYTHON_BIN_PATH", "python3")
    result = context.execute([python] + list(arguments))
    if result.return_code:
        fail("%s needs tensorflow and pybind11:\n%s" % (python, result.stderr))
    return result.stdout.strip()

def _installed_packages(context):
    tensorflow = json.decode(_run_python(context, context.path(context.attr._settings)))
    context.symlink(tensorflow["include"], "tensorflow")
    context.symlink(_run_python(context, "-c", "import pybind11; print(pybind11.get_include())"), "pybind11")
    context.symlink(_run_python(context, "-c", "import sysconfig; print(sysconfig.get_path('include'))"), "python")
    context.file("tensorflow_version.txt", tensorflow["version"] + "\n")
    context.file("flags.bzl", "TENSORFLOW_COPTS = %r\n" % tensorflow["flags"].split(" "))
    context.template("BUILD", context.attr._build, {"%{lib}": tensorflow["lib"]})

installed_packages = repository_rule(
    implementation = _installed_packages,
    attrs = {
        "_build": attr.label(default = "//bazel:installed.BUILD"),
        "_settings": attr.label(default = "//:cmake/tensorflow_settings.py"),
    },
    local = True,
)

workspace(name = "tf_plugin")

load("//bazel:installed.bzl", "installed_packages")

installed_packages(name = "installed")

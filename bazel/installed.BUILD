package(default_visibility = ["//visibility:public"])

exports_files(["tensorflow_version.txt"])

cc_library(
    name = "tensorflow_headers",
    hdrs = glob(["tensorflow/**"]),
    # The wheel is a release build, and its inline code must match.
    defines = ["NDEBUG"],
    includes = ["tensorflow"],
)

cc_library(
    name = "tensorflow_framework",
    linkopts = [
        "'%{lib}/libtensorflow_framework.so.2'",
        "'-Wl,-rpath,%{lib}'",
    ],
    deps = [":tensorflow_headers"],
)

# Standard ops and Session. They register themselves, so no symbol pulls them in.
cc_library(
    name = "tensorflow_cc",
    linkopts = ["'-Wl,--push-state,--no-as-needed,%{lib}/libtensorflow_cc.so.2,--pop-state'"],
    deps = [":tensorflow_framework"],
)

cc_library(
    name = "pybind11_headers",
    hdrs = glob([
        "pybind11/**/*.h",
        "python/**/*.h",
    ]),
    includes = [
        "pybind11",
        "python",
    ],
)

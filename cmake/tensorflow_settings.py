"""Prints what CMake and Bazel need to know about this Python's TensorFlow, as JSON."""

import json

import tensorflow as tf

settings = {
    "version": tf.__version__,
    "include": tf.sysconfig.get_include(),
    "lib": tf.sysconfig.get_lib(),
    "flags": " ".join(f for f in tf.sysconfig.get_compile_flags() if not f.startswith("-I")),
}
print(json.dumps(settings))

# Targets for the TensorFlow that ${Python_EXECUTABLE} imports. Its own flags,
# protobuf and Abseil are used: any others end in aborts or undefined symbols.
if(NOT TENSORFLOW_SETTINGS)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import tensorflow as tf; s = tf.sysconfig; print(s.get_include(), s.get_lib(), *[f for f in s.get_compile_flags() if not f.startswith('-I')], sep=';')"
    OUTPUT_VARIABLE settings OUTPUT_STRIP_TRAILING_WHITESPACE
    ERROR_VARIABLE log RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "${Python_EXECUTABLE} cannot import tensorflow:\n${log}")
  endif()
  set(TENSORFLOW_SETTINGS "${settings}" CACHE INTERNAL "")
endif()
set(tensorflow_flags ${TENSORFLOW_SETTINGS})
list(POP_FRONT tensorflow_flags tensorflow_include tensorflow_lib)

add_library(tensorflow::framework SHARED IMPORTED)
set_target_properties(tensorflow::framework PROPERTIES
  IMPORTED_LOCATION ${tensorflow_lib}/libtensorflow_framework.so.2
  INTERFACE_INCLUDE_DIRECTORIES ${tensorflow_include}
  INTERFACE_COMPILE_OPTIONS "${tensorflow_flags}"
  # The wheel is a release build, and its inline code must match.
  INTERFACE_COMPILE_DEFINITIONS NDEBUG)

# Standard ops and Session. They register themselves, so no symbol pulls them in.
add_library(tensorflow::cc SHARED IMPORTED)
set_target_properties(tensorflow::cc PROPERTIES
  IMPORTED_LOCATION ${tensorflow_lib}/libtensorflow_cc.so.2
  INTERFACE_LINK_LIBRARIES tensorflow::framework
  INTERFACE_LINK_OPTIONS -Wl,--no-as-needed)

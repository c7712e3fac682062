# Targets for the TensorFlow that ${Python_EXECUTABLE} imports. Its own flags,
# protobuf and Abseil are used: any others end in aborts or undefined symbols.
execute_process(
  COMMAND ${Python_EXECUTABLE} ${TF_PLUGIN_PYTHON_FLAGS}
          ${CMAKE_CURRENT_LIST_DIR}/tensorflow_settings.py
  OUTPUT_VARIABLE tensorflow_settings ERROR_VARIABLE tensorflow_log
  RESULT_VARIABLE tensorflow_failed)
if(tensorflow_failed)
  message(FATAL_ERROR
    "tf_plugin is built against your own TensorFlow, and ${Python_EXECUTABLE} cannot import "
    "it. Install tensorflow or tensorflow-cpu first. If you have, and the build runs in an "
    "environment of its own, as with uv, install setuptools, pybind11 and cmake, and pass "
    "--no-build-isolation.\n${tensorflow_log}")
endif()
foreach(key version include lib flags)
  string(JSON tensorflow_${key} GET "${tensorflow_settings}" ${key})
endforeach()
separate_arguments(tensorflow_flags)

add_library(tensorflow::headers INTERFACE IMPORTED)
set_target_properties(tensorflow::headers PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES ${tensorflow_include}
  INTERFACE_COMPILE_OPTIONS "${tensorflow_flags}"
  # The wheel is a release build, and its inline code must match.
  INTERFACE_COMPILE_DEFINITIONS NDEBUG)

add_library(tensorflow::framework SHARED IMPORTED)
set_target_properties(tensorflow::framework PROPERTIES
  IMPORTED_LOCATION ${tensorflow_lib}/libtensorflow_framework.so.2
  INTERFACE_LINK_LIBRARIES tensorflow::headers)

# Standard ops and Session. They register themselves, so no symbol pulls them in.
add_library(tensorflow::cc SHARED IMPORTED)
set_target_properties(tensorflow::cc PROPERTIES
  IMPORTED_LOCATION ${tensorflow_lib}/libtensorflow_cc.so.2
  INTERFACE_LINK_LIBRARIES tensorflow::framework
  INTERFACE_LINK_OPTIONS -Wl,--no-as-needed)

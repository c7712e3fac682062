# find_package(tf_plugin CONFIG) gives tf_plugin::tf_plugin, tensorflow::framework and
# tensorflow::cc, for the TensorFlow that ${Python_EXECUTABLE} imports.
if(TARGET tf_plugin::tf_plugin)
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Python COMPONENTS Interpreter)
include(${CMAKE_CURRENT_LIST_DIR}/TensorFlow.cmake)
get_filename_component(tf_plugin_folder ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)

# The package's own check, which says how to repair a mismatch.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "from tf_plugin._loader import native; native()"
  WORKING_DIRECTORY ${tf_plugin_folder}/..
  ERROR_VARIABLE tf_plugin_log RESULT_VARIABLE tf_plugin_failed)
if(tf_plugin_failed)
  string(REGEX MATCH "[^\n]*\n$" tf_plugin_NOT_FOUND_MESSAGE "${tf_plugin_log}")
  set(tf_plugin_FOUND FALSE)
  return()
endif()

add_library(tf_plugin::tf_plugin SHARED IMPORTED)
set_target_properties(tf_plugin::tf_plugin PROPERTIES
  IMPORTED_LOCATION ${tf_plugin_folder}/libtf_plugin.so
  INTERFACE_INCLUDE_DIRECTORIES ${tf_plugin_folder}/include
  INTERFACE_LINK_LIBRARIES tensorflow::framework)

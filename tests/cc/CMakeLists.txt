find_package(GTest REQUIRED)

# One binary, since each link against libtensorflow_cc is slow.
file(GLOB test_sources CONFIGURE_DEPENDS *.cc ${PROJECT_SOURCE_DIR}/cc/testing/*.cc)
add_executable(tf_plugin_tests ${test_sources})
target_link_libraries(tf_plugin_tests PRIVATE tf_plugin tensorflow::cc GTest::gmock_main)
target_compile_options(tf_plugin_tests PRIVATE -O0)
target_precompile_headers(tf_plugin_tests PRIVATE
  <cc/graph/base.h> <gmock/gmock.h> <tensorflow/core/graph/graph.h>)

find_package(GTest REQUIRED)

# One binary, since each link against libtensorflow_cc is slow.
file(GLOB test_sources CONFIGURE_DEPENDS *.cc ${PROJECT_SOURCE_DIR}/cc/testing/*.cc)
add_executable(tf_plugin_tests ${test_sources})
target_link_libraries(tf_plugin_tests PRIVATE tf_plugin tensorflow::cc GTest::gmock_main)
target_compile_options(tf_plugin_tests PRIVATE -O0)
set_target_properties(tf_plugin_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 11)

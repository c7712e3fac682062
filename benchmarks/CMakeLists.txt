add_executable(pass_cost EXCLUDE_FROM_ALL pass_cost.cc)
target_link_libraries(pass_cost PRIVATE tf_plugin tensorflow::cc)

add_executable(serve_time EXCLUDE_FROM_ALL serve_time.cc)
target_link_libraries(serve_time PRIVATE tensorflow::cc)

# Builds against the installed package; docs/install.md has the commands.
cmake_minimum_required(VERSION 3.20)
project(merge_twins LANGUAGES CXX)

find_package(tf_plugin CONFIG REQUIRED)

add_executable(merge_twins merge_twins.cc)
# The definitions of the standard ops are in tensorflow::cc.
target_link_libraries(merge_twins PRIVATE tf_plugin::tf_plugin tensorflow::cc)

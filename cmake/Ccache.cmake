# Lets ccache hit across checkouts, build folders and virtual environments. It hashes
# paths, so each must be the same when taken relative to the build folder.
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=include_file_mtime,include_file_ctime
      CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  # GCC would resolve the links below, wherever that gives a shorter path.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-canonical-system-headers>)
endif()
# Statuses and logs name their source file.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

# Has `target` reach its headers through a link in the build folder. A version in
# `link_name` makes a change of version recompile everything.
function(include_through_link target folder link_name)
  set(link ${PROJECT_BINARY_DIR}/${link_name})
  file(CREATE_LINK ${folder} ${link} SYMBOLIC)
  set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES ${link})
endfunction()

# One library a folder, and one test program beside it.

function(evpack_target_defaults target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_options(${target} PRIVATE ${EVPACK_WARNINGS})
endfunction()

# evpack_library(NAME [LIBRARY...]) builds the sources in and below this folder, less its tests and
# its `*_main.cc` programs, as evpack_NAME.
function(evpack_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "_(test|main)\\.cc$")
  add_library(evpack_${name} STATIC ${sources})
  evpack_target_defaults(evpack_${name})
  target_link_libraries(evpack_${name} PUBLIC ${ARGN})
endfunction()

# evpack_batch(TARGET) compiles the target's sources ten at a time. Nearly all of a source's cost is
# protobuf's headers, so this is about three times as fast. File-local names must then differ across
# the folder. It is not for libraries of which a program may link only a part.
function(evpack_batch target)
  if(NOT EVPACK_BATCH OR NOT TARGET ${target})
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
  # GCC takes an included source for a header, where a file-local type would be a mistake.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# evpack_batch_by_folder(TARGET) makes no batch span two folders, so that a new source leaves those
# of the other folders as they are.
function(evpack_batch_by_folder target)
  evpack_batch(${target})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    math(EXPR batch "(0${seen_${folder}}) / 14")
    math(EXPR seen_${folder} "0${seen_${folder}} + 1")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}${batch})
  endforeach()
endfunction()

# evpack_light(TARGET) optimises less, for code that neither writes nor judges records in bulk. That
# takes about a third off the time to compile it.
function(evpack_light target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

# evpack_tests(NAME [LIBRARY...]) builds this folder's `*_test.cc` as tests/NAME_test.
function(evpack_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
  if(NOT EVPACK_TESTS OR NOT sources)
    return()
  endif()
  add_executable(${name}_test ${sources})
  evpack_target_defaults(${name}_test)
  # Optimising test code costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE evpack_${name} GTest::gtest_main ${ARGN})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

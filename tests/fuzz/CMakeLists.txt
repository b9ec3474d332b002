# Each NAME_fuzz.cc is a libFuzzer target, with its seeds in corpus/NAME. Any build can compile
# them, so that they are linted; only a clang build with EVPACK_SANITIZE=address links them.
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cc)
add_custom_target(fuzzers)
if(EVPACK_SANITIZE STREQUAL "address" AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  set(can_fuzz ON)
  # Coverage of the other folders would slow the search and steer it away from the parsers.
  foreach(library evpack_base evpack_format)
    target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  set_source_files_properties(${PROJECT_SOURCE_DIR}/rules/host.cc TARGET_DIRECTORY evpack_rules
    PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
endif()

# The proxy's parsers are built apart from the harness, which a fuzzing build leaves out.
if(can_fuzz)
  find_package(nlohmann_json REQUIRED)
  set(proxy ${PROJECT_SOURCE_DIR}/harness/observers/proxy)
  file(GLOB parsers CONFIGURE_DEPENDS ${proxy}/dialects/*.cc)
  list(FILTER parsers EXCLUDE REGEX "_test\\.cc$")
  add_library(fuzzed_proxy STATIC ${parsers} ${proxy}/clues.cc ${proxy}/http.cc ${proxy}/publication.cc
              ${proxy}/swap.cc ${proxy}/tap.cc)
  evpack_target_defaults(fuzzed_proxy)
  evpack_batch(fuzzed_proxy)
  target_compile_options(fuzzed_proxy PRIVATE -fsanitize=fuzzer-no-link)
  target_link_libraries(fuzzed_proxy PUBLIC evpack_format evpack_rules nlohmann_json::nlohmann_json z)
endif()

foreach(source ${sources})
  get_filename_component(target ${source} NAME_WE)
  if(can_fuzz)
    add_executable(${target} ${source} entry.cc)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    if(target MATCHES "^(model|proxy)_")
      target_link_libraries(${target} PRIVATE fuzzed_proxy)
    endif()
  else()
    add_library(${target} OBJECT ${source} entry.cc)
  endif()
  evpack_target_defaults(${target})
  target_link_libraries(${target} PRIVATE evpack_format evpack_rules PkgConfig::zstd)
  add_dependencies(fuzzers ${target})
endforeach()

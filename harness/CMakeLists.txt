pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(ssl REQUIRED IMPORTED_TARGET libssl libcrypto)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
# Beast is headers only.
find_package(Boost 1.74 CONFIG REQUIRED)

evpack_library(harness evpack_json evpack_writer evpack_rules evpack_config evpack_format evpack_importers
               PkgConfig::seccomp Threads::Threads)
target_link_libraries(evpack_harness PRIVATE PkgConfig::sodium)
target_link_libraries(evpack_harness PRIVATE Boost::headers PkgConfig::ssl PkgConfig::zlib)
evpack_tests(harness)
set_source_files_properties(observers/proxy/network.cc PROPERTIES
                            COMPILE_DEFINITIONS EVPACK_VERSION="${PROJECT_VERSION}")
evpack_batch_by_folder(evpack_harness)
evpack_light(evpack_harness)
evpack_batch(harness_test)

find_package(nlohmann_json REQUIRED)
target_link_libraries(evpack_harness PRIVATE nlohmann_json::nlohmann_json)

# carry(NAME FILE) has NAME_bytes.cc compile in the file, which it knows as EVPACK_CARRIED_FILE.
function(carry name file)
  set_source_files_properties(${name}_bytes.cc PROPERTIES OBJECT_DEPENDS ${file}
                              COMPILE_DEFINITIONS EVPACK_CARRIED_FILE="${file}")
endfunction()

# These run in any image, so they are static, and take no sanitizer.
file(GLOB mains CONFIGURE_DEPENDS runtimes/docker/*_main.cc)
foreach(main IN LISTS mains)
  string(REGEX REPLACE ".*/(.*)_main.cc" "\\1" name ${main})
  add_executable(docker_${name} ${main})
  target_include_directories(docker_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(docker_${name} PROPERTIES COMPILE_OPTIONS "${EVPACK_WARNINGS};-fno-exceptions"
                        LINK_OPTIONS "-static;-s" RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(evpack_harness docker_${name})
  carry(runtimes/docker/${name} ${CMAKE_CURRENT_BINARY_DIR}/docker_${name})
endforeach()

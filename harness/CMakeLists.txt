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
evpack_batch(evpack_harness)
evpack_light(evpack_harness)
evpack_batch(harness_test)

find_package(nlohmann_json REQUIRED)
target_link_libraries(evpack_harness PRIVATE nlohmann_json::nlohmann_json)

# The probe runs in any image, so it is static, and takes no sanitizer.
add_executable(docker_probe runtimes/docker/probe_main.cc)
set_target_properties(docker_probe PROPERTIES COMPILE_OPTIONS "${EVPACK_WARNINGS};-fno-exceptions"
                      LINK_OPTIONS "-static;-s" RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(evpack_harness docker_probe)
set(probe_file ${CMAKE_CURRENT_BINARY_DIR}/docker_probe)
set_source_files_properties(runtimes/docker/probe_bytes.cc PROPERTIES OBJECT_DEPENDS ${probe_file}
                            COMPILE_DEFINITIONS EVPACK_PROBE_FILE="${probe_file}")

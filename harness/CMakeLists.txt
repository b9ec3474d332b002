pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(ssl REQUIRED IMPORTED_TARGET libssl libcrypto)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(bpf REQUIRED IMPORTED_TARGET libbpf)
# Beast is headers only.
find_package(Boost 1.74 CONFIG REQUIRED)

evpack_library(harness evpack_json evpack_writer evpack_rules evpack_config evpack_format evpack_importers
               PkgConfig::seccomp Threads::Threads)
target_link_libraries(evpack_harness PRIVATE PkgConfig::sodium)
target_link_libraries(evpack_harness PRIVATE Boost::headers PkgConfig::ssl PkgConfig::zlib
                                             PkgConfig::bpf)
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

# The kernel observer's programs. The debug information is what lets libbpf fit them to a kernel.
find_program(EVPACK_BPF_COMPILER clang REQUIRED)
set(bpf_folder ${CMAKE_CURRENT_SOURCE_DIR}/observers/kernel/bpf)
set(bpf_object ${CMAKE_CURRENT_BINARY_DIR}/observer.bpf.o)
file(GLOB bpf_sources CONFIGURE_DEPENDS ${bpf_folder}/*)
set(bpf_options -target bpf -mcpu=v3 -O2 -g -fdebug-prefix-map=${bpf_folder}=. -Wall ${bpf_CFLAGS}
                -D__TARGET_ARCH_$<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,x86,arm64>
                $<$<BOOL:${EVPACK_WERROR}>:-Werror>)
foreach(folder IN LISTS CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES)
  list(APPEND bpf_options -idirafter${folder})
endforeach()
add_custom_command(OUTPUT ${bpf_object} DEPENDS ${bpf_sources} WORKING_DIRECTORY ${bpf_folder}
                   COMMAND ${EVPACK_BPF_COMPILER} ${bpf_options} -c observer.c -o ${bpf_object}
                   COMMAND_EXPAND_LISTS)
carry(observers/kernel/observer ${bpf_object})

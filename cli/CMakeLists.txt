find_package(CLI11 REQUIRED)

add_library(evpack_command STATIC command.cc)
evpack_target_defaults(evpack_command)
target_compile_definitions(evpack_command PRIVATE EVPACK_VERSION="${PROJECT_VERSION}")
# Arguments are parsed once, and CLI11 takes far longer to compile when optimised.
target_compile_options(evpack_command PRIVATE -O0)
target_link_libraries(evpack_command PUBLIC evpack_base PRIVATE CLI11::CLI11)

add_custom_target(programs)

# The judge links no sandbox, importer or network code.
add_library(evpack_gate STATIC packverify/destination.cc packverify/gate.cc
                               packverify/gate_options.cc packverify/terminal.cc)
evpack_target_defaults(evpack_gate)
# The linker keeps the first copy of each inline function, so the unoptimised library goes last.
target_link_libraries(evpack_gate PUBLIC evpack_reports evpack_command)
evpack_batch(evpack_gate)
evpack_light(evpack_gate)

add_executable(packverify packverify_main.cc)
evpack_target_defaults(packverify)
target_link_libraries(packverify PRIVATE evpack_gate)
add_dependencies(programs packverify)

if(EVPACK_TOOLS)
  find_package(nlohmann_json REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "(/command|_main|_test)\\.cc$")
  add_library(evpack_cli STATIC ${sources})
  evpack_target_defaults(evpack_cli)
  target_link_libraries(evpack_cli PUBLIC evpack_harness evpack_json evpack_importers evpack_archive
                                          evpack_gate evpack_writer evpack_command
                        PRIVATE nlohmann_json::nlohmann_json)
  evpack_batch(evpack_cli)
  evpack_light(evpack_cli)

  add_executable(evpack evpack_main.cc)
  evpack_target_defaults(evpack)
  target_link_libraries(evpack PRIVATE evpack_cli)
  add_dependencies(programs evpack)
endif()

# Only for the wheel: beside the programs go all their shared libraries but the C library's.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "The Python package needs Linux.")
endif()

set_target_properties(evpack packverify PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
foreach(program evpack packverify)
  # Unlike RUNPATH, RPATH also serves the libraries' own needs, and outranks LD_LIBRARY_PATH.
  target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
endforeach()

# These are compiled into the programs, and the probe that `evpack` carries is linked with glibc.
foreach(header CLI/CLI.hpp nlohmann/json.hpp boost/beast.hpp gnu/libc-version.h)
  find_file(EVPACK_HEADER_${header} ${header})
  list(APPEND compiled_in "${EVPACK_HEADER_${header}}")
endforeach()
install(CODE "include([[${CMAKE_CURRENT_SOURCE_DIR}/licences.cmake]])
              set(compiled_in [[${compiled_in}]])" COMPONENT bundled_libraries)

install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES
       EXECUTABLES $<TARGET_FILE:evpack> $<TARGET_FILE:packverify>
       RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld[-0-9]" "^lib(c|m|dl|rt|pthread|resolv)\\.so")
  # A wheel holds no links, so each file takes the name that the loader asks for.
  foreach(library IN LISTS libraries)
    get_filename_component(name "${library}" NAME)
    get_filename_component(file "${library}" REALPATH)
    file(INSTALL "${file}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib" RENAME "${name}")
  endforeach()
  copy_licences("${CMAKE_INSTALL_PREFIX}/licences" ${libraries} ${compiled_in})
]] COMPONENT bundled_libraries)

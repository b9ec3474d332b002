# What `cmake --install` puts where, in the components programs, manuals, runtime and development.
# Nothing installed names the prefix, so the tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(programs packverify)
if(EVPACK_TOOLS)
  list(APPEND programs evpack)
endif()
install(TARGETS ${programs} COMPONENT programs)

# Installs what `PROGRAM --generate FORM` prints as DESTINATION/NAME.
function(evpack_manual program form destination name)
  set(file ${PROJECT_BINARY_DIR}/manuals/${name})
  add_custom_command(OUTPUT ${file} COMMAND ${program} --generate ${form} > ${file}
                     DEPENDS ${program} COMMENT "Generating ${name}")
  target_sources(manuals PRIVATE ${file})
  install(FILES ${file} DESTINATION ${destination} COMPONENT manuals)
endfunction()

add_custom_target(manuals ALL)
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/manuals)
  set(data ${CMAKE_INSTALL_DATADIR})
  foreach(program ${programs})
    evpack_manual(${program} man ${CMAKE_INSTALL_MANDIR}/man1 ${program}.1)
    evpack_manual(${program} bash ${data}/bash-completion/completions ${program})
    evpack_manual(${program} zsh ${data}/zsh/site-functions _${program})
    evpack_manual(${program} fish ${data}/fish/vendor_completions.d ${program}.fish)
  endforeach()
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/evpack)
foreach(library evpack_c evpack_cxx)
  install(TARGETS ${library} EXPORT ${library}
          LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
          ARCHIVE COMPONENT development
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${library} NAMESPACE evpack:: DESTINATION ${package_dir} COMPONENT development)
endforeach()

set(proto_dir ${CMAKE_INSTALL_DATADIR}/evpack/proto)
install(DIRECTORY writer/include/ TYPE INCLUDE COMPONENT development)
install(DIRECTORY schema/evpack DESTINATION ${proto_dir} COMPONENT development)
install(DIRECTORY spec/schemas DESTINATION ${CMAKE_INSTALL_DATADIR}/evpack COMPONENT development)
# The schemas of the policy and of the sandbox's settings are no part of a record.
install(DIRECTORY ${PROJECT_BINARY_DIR}/generated/ TYPE INCLUDE COMPONENT development
        FILES_MATCHING PATTERN *.pb.h REGEX "/(policy|sandbox)\\.pb\\.h$" EXCLUDE)

set(made ${PROJECT_BINARY_DIR}/package)
configure_package_config_file(cmake/evpackConfig.cmake.in ${made}/evpackConfig.cmake
                              INSTALL_DESTINATION ${package_dir} PATH_VARS proto_dir)
write_basic_package_version_file(${made}/evpackConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${made}/evpackConfig.cmake ${made}/evpackConfigVersion.cmake
        DESTINATION ${package_dir} COMPONENT development)

foreach(kind INCLUDEDIR DATADIR)
  file(RELATIVE_PATH pc_to_${kind} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_${kind}})
endforeach()
foreach(name evpack evpack-writer)
  configure_file(cmake/${name}.pc.in ${made}/${name}.pc @ONLY)
  install(FILES ${made}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
endforeach()

# Builds all that is installed, and no test.
add_custom_target(installed)
add_dependencies(installed programs manuals evpack_c evpack_cxx)

pkg_check_modules(idn2 REQUIRED IMPORTED_TARGET libidn2)
evpack_library(rules evpack_schema PkgConfig::idn2)

if(EVPACK_TESTS)
  find_package(nlohmann_json REQUIRED)
endif()
evpack_tests(rules nlohmann_json::nlohmann_json)

pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
evpack_library(config evpack_format evpack_rules PkgConfig::yaml)
evpack_tests(config)
evpack_batch(evpack_config)

# The writer's C core uses this library without protobuf, which only chunk_decoder.cc and
# record_pool.cc touch.
evpack_library(format evpack_base evpack_schema)
target_link_libraries(evpack_format PRIVATE PkgConfig::sodium PkgConfig::zstd Threads::Threads)
if(TARGET absl::log_globals)
  target_link_libraries(evpack_format PRIVATE absl::log_globals)
endif()

pkg_check_modules(crypto QUIET IMPORTED_TARGET GLOBAL libcrypto)
if(crypto_FOUND)
  target_link_libraries(evpack_format PRIVATE PkgConfig::crypto)
  set_source_files_properties(sha256.cc PROPERTIES COMPILE_DEFINITIONS EVPACK_HAVE_LIBCRYPTO)
endif()

evpack_tests(format evpack_testing evpack_reports PkgConfig::zstd)

if(EVPACK_SANITIZE STREQUAL "thread")
  # Apart, so that this build needs no verifier.
  add_executable(turns_test turns_test.cc)
  target_link_libraries(turns_test PRIVATE evpack_format PkgConfig::zstd GTest::gtest_main)
endif()

# Only writer.cc and utf8.cc, the typed layer, touch protobuf.
evpack_library(writer evpack_schema)
target_link_libraries(evpack_writer PRIVATE evpack_format PkgConfig::zstd Threads::Threads)
target_include_directories(evpack_writer PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

# The two libraries for other projects are made of objects that are compiled already.
set(objects $<TARGET_OBJECTS:evpack_writer>)
set(typed_layer "/(writer|utf8)\\.cc\\.o$")

# Naming format's archive leaves out the protobuf that its target would bring along.
add_library(evpack_c SHARED "$<FILTER:${objects},EXCLUDE,${typed_layer}>")
add_dependencies(evpack_c evpack_format)
target_link_libraries(evpack_c PRIVATE $<TARGET_FILE:evpack_format> evpack_base
  PkgConfig::sodium PkgConfig::zstd $<TARGET_NAME_IF_EXISTS:PkgConfig::crypto> Threads::Threads)
target_include_directories(evpack_c INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_target_properties(evpack_c PROPERTIES OUTPUT_NAME evpack EXPORT_NAME c LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(APPLE)
  target_link_options(evpack_c PRIVATE LINKER:-exported_symbol,_evpack_*)
else()
  # Hidden visibility alone would still export the standard library's templates.
  target_link_options(evpack_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
add_library(evpack::c ALIAS evpack_c)

# Static, because generated classes work only with the protobuf release that made them.
add_library(evpack_cxx STATIC "$<FILTER:${objects},INCLUDE,${typed_layer}>"
  "$<FILTER:$<TARGET_OBJECTS:evpack_schema>,EXCLUDE,/(values|policy\\.pb|sandbox\\.pb)\\.cc\\.o$>")
target_link_libraries(evpack_cxx PUBLIC evpack_c protobuf::libprotobuf PRIVATE fmt::fmt)
target_include_directories(evpack_cxx SYSTEM INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/generated>)
target_compile_features(evpack_cxx INTERFACE cxx_std_20)
set_target_properties(evpack_cxx PROPERTIES OUTPUT_NAME evpack-writer EXPORT_NAME writer LINKER_LANGUAGE CXX)
add_library(evpack::writer ALIAS evpack_cxx)

evpack_tests(writer evpack_format PkgConfig::zstd)

if(EVPACK_TESTS AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # crash_test.cc stands between the writer and the kernel.
  target_link_options(writer_test PRIVATE LINKER:--wrap=write,--wrap=fsync)
endif()

if(EVPACK_TESTS)
  # Naming the archives leaves out what they would bring along, so this link fails if the C core
  # comes to need protobuf.
  add_executable(c_api_test c_api_test.c)
  evpack_target_defaults(c_api_test)
  target_include_directories(c_api_test PRIVATE include)
  target_link_libraries(c_api_test PRIVATE
    $<TARGET_FILE:evpack_writer> $<TARGET_FILE:evpack_format> evpack_base
    PkgConfig::sodium PkgConfig::zstd $<TARGET_NAME_IF_EXISTS:PkgConfig::crypto> Threads::Threads)
  add_dependencies(c_api_test evpack_writer evpack_format)
  set_target_properties(c_api_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME c_api COMMAND c_api_test)
endif()

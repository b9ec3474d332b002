file(GLOB protos CONFIGURE_DEPENDS evpack/v1/*.proto)
set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  list(APPEND generated ${generated_dir}/evpack/v1/${name}.pb.cc ${generated_dir}/evpack/v1/${name}.pb.h)
endforeach()
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc --experimental_allow_proto3_optional -I ${CMAKE_CURRENT_SOURCE_DIR}
          --cpp_out=${generated_dir} ${protos}
  DEPENDS ${protos}
  COMMENT "Generating the schema's C++")
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)

add_library(evpack_schema STATIC values.cc ${generated})
evpack_target_defaults(evpack_schema)
target_link_libraries(evpack_schema PUBLIC evpack_base protobuf::libprotobuf)
target_include_directories(evpack_schema SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_dir}>)

# Apart, so that the writer and the verifier need no JSON parser.
find_package(nlohmann_json REQUIRED)
file(GLOB json_sources CONFIGURE_DEPENDS record_json*.cc)
list(FILTER json_sources EXCLUDE REGEX "_test\\.cc$")
add_library(evpack_json STATIC ${json_sources})
evpack_target_defaults(evpack_json)
target_link_libraries(evpack_json PUBLIC evpack_schema PRIVATE nlohmann_json::nlohmann_json)
evpack_tests(schema evpack_json)

evpack_library(testing evpack_writer evpack_review)
target_compile_options(evpack_testing PRIVATE -O0)

add_executable(vectors vectors_main.cc)
evpack_target_defaults(vectors)
target_compile_options(vectors PRIVATE -O0)
target_link_libraries(vectors PRIVATE evpack_testing)
set_target_properties(vectors PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
evpack_batch(evpack_testing)

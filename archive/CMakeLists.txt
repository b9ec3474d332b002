evpack_library(archive evpack_format)
evpack_batch(evpack_archive)

# Only its header: the library is loaded when a witness is first asked.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
target_include_directories(evpack_archive SYSTEM PRIVATE ${CURL_INCLUDE_DIR})
target_link_libraries(evpack_archive PRIVATE ${CMAKE_DL_LIBS})
evpack_light(evpack_archive)

# Builds everything with ASan and UBSan (EVPACK_SANITIZE=address), or with TSan (thread).
if(NOT EVPACK_SANITIZE)
  return()
elseif(EVPACK_SANITIZE STREQUAL "address")
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(EVPACK_SANITIZE STREQUAL "thread")
  set(sanitize -fsanitize=thread)
else()
  message(FATAL_ERROR "EVPACK_SANITIZE is '${EVPACK_SANITIZE}'; make it address, thread or empty")
endif()

# Assertions stay on. libstdc++'s own catch a view's index that is out of range but inside a buffer.
set(CMAKE_C_FLAGS_RELEASE -O1)
set(CMAKE_CXX_FLAGS_RELEASE -O1)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(${sanitize} -g1 -fno-omit-frame-pointer)
add_link_options(${sanitize})

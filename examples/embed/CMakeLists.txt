cmake_minimum_required(VERSION 3.22)
project(embed LANGUAGES C CXX)

find_package(evpack 0.1 REQUIRED COMPONENTS c writer)

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE evpack::c)

add_executable(from_cpp from_cpp.cc)
target_link_libraries(from_cpp PRIVATE evpack::writer)

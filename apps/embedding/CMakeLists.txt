# A program with a model of its own, and Foveal on both sides of it:
#   cmake -B build -DCMAKE_PREFIX_PATH=FOVEAL_PREFIX && cmake --build build && build/embedding
cmake_minimum_required(VERSION 4.4)
project(FovealEmbedding LANGUAGES CXX)

if(NOT TARGET Foveal::foveal)  # FetchContent has it already
  find_package(Foveal 0.1 REQUIRED)
endif()

add_executable(embedding embedding.cpp)
target_link_libraries(embedding PRIVATE Foveal::foveal)

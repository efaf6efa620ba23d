# A plugin with one op, and a program that checks it:
#   cmake -B build -DCMAKE_PREFIX_PATH=FOVEAL_PREFIX -DCMAKE_BUILD_TYPE=Release && cmake --build build
#   build/check_solarize build/libfoveal_solarize.so
cmake_minimum_required(VERSION 4.4)
project(FovealSolarize LANGUAGES CXX)

if(NOT TARGET Foveal::foveal)  # FetchContent has it already
  find_package(Foveal 0.1 REQUIRED)
endif()

foveal_add_plugin(solarize solarize.kokkos.cpp)

add_executable(check_solarize check.cpp)
target_link_libraries(check_solarize PRIVATE Foveal::foveal)

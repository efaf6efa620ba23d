cmake_minimum_required(VERSION 3.22)
project(Foveal VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

find_package(Kokkos REQUIRED)
find_package(fmt REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(hwy REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)

add_compile_options(-Wall -Wextra -march=x86-64-v3 -ffp-contract=off -fno-math-errno -fno-trapping-math
                    -fno-semantic-interposition)
add_compile_definitions(HWY_DISABLE_PCLMUL_AES FOVEAL_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

# Only *.kokkos.cpp files see Kokkos, so only they go through a GPU compiler.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS backends/*.cpp core/*.cpp ops/*.cpp)
set(kokkos_sources ${sources})
list(FILTER kokkos_sources INCLUDE REGEX "\\.kokkos\\.cpp$")
list(FILTER sources EXCLUDE REGEX "\\.kokkos\\.cpp$")

add_library(foveal_kernels OBJECT ${kokkos_sources})
target_link_libraries(foveal_kernels PRIVATE Kokkos::kokkos fmt::fmt)
if(Kokkos_ENABLE_CUDA)
  target_compile_options(foveal_kernels PRIVATE --fmad=false --expt-relaxed-constexpr)
endif()

add_library(foveal SHARED ${sources})
target_link_libraries(foveal PUBLIC fmt::fmt PRIVATE foveal_kernels yaml-cpp hwy::hwy JPEG::JPEG PNG::PNG
                      ZLIB::ZLIB PkgConfig::exif nlohmann_json::nlohmann_json)

file(GLOB command_sources CONFIGURE_DEPENDS apps/foveal/*.cpp)
if(command_sources)
  add_executable(foveal_command ${command_sources})
  set_target_properties(foveal_command PROPERTIES OUTPUT_NAME foveal)
  target_link_libraries(foveal_command PRIVATE foveal CLI11::CLI11 nlohmann_json::nlohmann_json)
endif()

add_subdirectory(tests)

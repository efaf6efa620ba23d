cmake_minimum_required(VERSION 4.4)
project(Foveal VERSION 0.1.0 LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(GTest QUIET)
  find_package(benchmark QUIET)
else()
  set(GTest_FOUND OFF)
  set(benchmark_FOUND OFF)
endif()
option(FOVEAL_BUILD_TESTS "Build the tests (needs GoogleTest)" ${GTest_FOUND})
option(FOVEAL_BUILD_BENCHMARKS "Build the benchmarks (needs Google Benchmark)" ${benchmark_FOUND})

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Compiler.cmake)
include(cmake/Kokkos.cmake)
include(cmake/KokkosKernels.cmake)
include(cmake/Plugin.cmake)
set(FOVEAL_IN_TREE ON)
find_package(fmt REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(hwy REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal>=2.30)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)  # its name since 0.8
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

# Without the first, Highway takes x86-64-v3 for SSSE3, since that level lacks AES.
add_compile_definitions(HWY_DISABLE_PCLMUL_AES FOVEAL_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

# Only *.kokkos.cpp files see Kokkos, so only they go through a GPU compiler.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS backends/*.cpp core/*.cpp ops/*.cpp)
list(FILTER sources EXCLUDE REGEX "/ops/onnx/[^/]*$")  # a plugin
list(FILTER sources EXCLUDE REGEX "\\.component\\.cpp$")
set(kokkos_sources ${sources})
list(FILTER kokkos_sources INCLUDE REGEX "\\.kokkos\\.cpp$")
list(FILTER sources EXCLUDE REGEX "\\.kokkos\\.cpp$")

add_library(foveal_kernels OBJECT ${kokkos_sources})
target_link_libraries(foveal_kernels PRIVATE fmt::fmt)

# Shared, because a static library would drop the ops that register themselves.
add_library(foveal SHARED ${sources})
target_compile_features(foveal PUBLIC cxx_std_20)
target_link_libraries(foveal PUBLIC $<BUILD_INTERFACE:fmt::fmt> PRIVATE yaml-cpp::yaml-cpp hwy::hwy JPEG::JPEG
                      PNG::PNG ZLIB::ZLIB PkgConfig::exif PkgConfig::isal nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
foveal_link_kernels(foveal foveal_kernels)
if(TARGET Kokkos::kokkoskernels)
  target_link_libraries(foveal_kernels PRIVATE Kokkos::kokkoskernels)
  set_property(SOURCE backends/gemm.kokkos.cpp APPEND PROPERTY COMPILE_DEFINITIONS FOVEAL_HAS_KOKKOS_KERNELS)
endif()
set_source_files_properties(core/plugin_loader.cpp PROPERTIES COMPILE_DEFINITIONS "${FOVEAL_KOKKOS_DEFINITION}")

add_subdirectory(ops/onnx)
include(cmake/Components.cmake)

file(GLOB command_sources CONFIGURE_DEPENDS apps/foveal/*.cpp)
list(FILTER command_sources EXCLUDE REGEX "\\.component\\.cpp$")
if(command_sources)
  add_executable(foveal_command ${command_sources})
  set_target_properties(foveal_command PROPERTIES OUTPUT_NAME foveal)
  target_link_libraries(foveal_command PRIVATE foveal CLI11::CLI11 nlohmann_json::nlohmann_json)
  add_dependencies(foveal_command foveal_onnx foveal_components)
endif()

include(cmake/Package.cmake)

if(FOVEAL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(FOVEAL_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

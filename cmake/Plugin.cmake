# The helpers for plugins and kernels. They work in Foveal's tree, after FetchContent and after find_package.
cmake_policy(VERSION 4.4)

# foveal_add_sources(TARGET SOURCE...) adds sources that use Foveal's plugin interface to a library or a program. As
# in Foveal itself, only those named *.kokkos.cpp see Kokkos and go through its GPU compiler.
function(foveal_add_sources target)
  set(sources ${ARGN})
  set(kokkos_sources ${ARGN})
  list(FILTER sources EXCLUDE REGEX "\\.kokkos\\.cpp$")
  list(FILTER kokkos_sources INCLUDE REGEX "\\.kokkos\\.cpp$")

  set(interface foveal)
  if(NOT FOVEAL_IN_TREE)
    find_package(fmt REQUIRED)
    set(interface Foveal::plugin fmt::fmt)
  endif()
  target_sources(${target} PRIVATE ${sources})
  target_link_libraries(${target} PRIVATE ${interface})
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  if(NOT kokkos_sources)
    return()
  endif()

  if(NOT FOVEAL_IN_TREE)
    get_target_property(foveals_kokkos Foveal::plugin FOVEAL_KOKKOS_DIR)
    if(NOT Kokkos_ROOT AND EXISTS ${foveals_kokkos})
      set(Kokkos_ROOT ${foveals_kokkos})
    endif()
    set(CMAKE_CXX_EXTENSIONS OFF)  # or Kokkos warns
    include(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Kokkos.cmake)
  endif()
  add_library(${target}_kernels OBJECT ${kokkos_sources})
  set_target_properties(${target}_kernels PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(${target}_kernels PRIVATE ${interface})
  foveal_link_kernels(${target} ${target}_kernels)
  target_compile_definitions(${target} PRIVATE "${FOVEAL_KOKKOS_DEFINITION}")
  target_compile_definitions(${target}_kernels PRIVATE "${FOVEAL_KOKKOS_DEFINITION}")
endfunction()

# foveal_add_plugin(NAME SOURCE...) adds the target foveal_NAME, which builds libfoveal_NAME.so.
function(foveal_add_plugin name)
  add_library(foveal_${name} MODULE)
  foveal_add_sources(foveal_${name} ${ARGN})
endfunction()

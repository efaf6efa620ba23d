# What a plugin with kernels must agree on with the library, as "3.4.01+OPENMP+SERIAL". nvcc_wrapper would drop spaces.
list(JOIN Kokkos_DEVICES "+" kokkos_devices)
set(FOVEAL_KOKKOS_DEFINITION "FOVEAL_KOKKOS=\"${Kokkos_VERSION}+${kokkos_devices}\"")

# foveal_add_plugin(NAME SOURCE...) adds the target foveal_NAME, which builds libfoveal_NAME.so. As in the library,
# only sources named *.kokkos.cpp see Kokkos.
function(foveal_add_plugin name)
  set(target foveal_${name})
  set(sources ${ARGN})
  set(kokkos_sources ${ARGN})
  list(FILTER sources EXCLUDE REGEX "\\.kokkos\\.cpp$")
  list(FILTER kokkos_sources INCLUDE REGEX "\\.kokkos\\.cpp$")

  add_library(${target} MODULE ${sources})
  target_link_libraries(${target} PRIVATE foveal)
  if(kokkos_sources)
    add_library(${target}_kernels OBJECT ${kokkos_sources})
    target_link_libraries(${target}_kernels PRIVATE fmt::fmt)
    foveal_link_kernels(${target} ${target}_kernels)
    target_compile_definitions(${target} PRIVATE "${FOVEAL_KOKKOS_DEFINITION}")
    target_compile_definitions(${target}_kernels PRIVATE "${FOVEAL_KOKKOS_DEFINITION}")
  endif()
endfunction()

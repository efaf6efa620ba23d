# Finds Kokkos Kernels, which is optional, beside the Kokkos that Kokkos.cmake found.

# A function, because the package file of Kokkos Kernels 3 finds Kokkos again and overwrites its variables.
function(foveal_find_kokkos_kernels)
  if(KokkosKernels_ROOT)
    set(search PATHS ${KokkosKernels_ROOT} NO_DEFAULT_PATH)
  endif()
  if(search)
    unset(KokkosKernels_DIR CACHE)
  endif()
  set(Kokkos_LAUNCH_COMPILER OFF)
  find_package(KokkosKernels QUIET CONFIG ${search})
  if(KokkosKernels_FOUND)
    message(STATUS "Kokkos Kernels ${KokkosKernels_VERSION}: ${KokkosKernels_DIR}")
  else()
    message(STATUS "No Kokkos Kernels lies beside this Kokkos or at KokkosKernels_ROOT, so instance_masks will not run")
  endif()
endfunction()
foveal_find_kokkos_kernels()

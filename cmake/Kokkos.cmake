# Finds Kokkos, and sends kernels alone through its GPU compiler.
if(CMAKE_CXX_COMPILER MATCHES "(hipcc|nvcc_wrapper)$")
  message(FATAL_ERROR "CMAKE_CXX_COMPILER must be a host compiler such as g++; Foveal calls the GPU's compiler for "
                      "the files that need it. Configure again in an empty build folder.")
endif()

# Where Kokkos_ROOT is given it decides: neither a Kokkos found earlier nor another on the system stands in.
set(search)
if(Kokkos_ROOT)
  unset(Kokkos_DIR CACHE)
  set(search PATHS ${Kokkos_ROOT} NO_DEFAULT_PATH)
endif()
# The component stops Kokkos from redirecting the whole project's compiler.
find_package(Kokkos QUIET CONFIG OPTIONAL_COMPONENTS separable_compilation ${search})
if(NOT Kokkos_FOUND)
  message(FATAL_ERROR "No installed Kokkos was found (Kokkos_ROOT is '${Kokkos_ROOT}'). Name the prefix of one "
                      "with -DKokkos_ROOT=PREFIX or `make KOKKOS_ROOT=PREFIX`, or run plain `make`, which builds one.")
endif()
if(Kokkos_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "${Kokkos_DIR} holds Kokkos ${Kokkos_VERSION}; Foveal needs 3.4 or later.")
endif()
message(STATUS "Kokkos ${Kokkos_VERSION} (${Kokkos_DEVICES}): ${Kokkos_DIR}")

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

set(FOVEAL_GPU_COMPILER "" CACHE FILEPATH "The compiler of CUDA or HIP kernels; by default the one that built Kokkos")

function(foveal_find_gpu_compiler result)
  if(FOVEAL_GPU_COMPILER)
    set(names ${FOVEAL_GPU_COMPILER})
  elseif(Kokkos_CXX_COMPILER_ID STREQUAL NVIDIA)
    set(names nvcc_wrapper)  # the installed copy: Kokkos records the one in its source folder
  else()
    set(names ${Kokkos_CXX_COMPILER})
  endif()
  find_program(compiler NAMES ${names} HINTS ${Kokkos_DIR}/../../../bin NO_CACHE)
  if(NOT compiler)
    message(FATAL_ERROR "This Kokkos needs ${names}, which was not found. Set FOVEAL_GPU_COMPILER to its path.")
  endif()
  set(${result} ${compiler} PARENT_SCOPE)
endfunction()

# Lets programs link against `library` where no driver is installed, as on a login node. The toolkit's stub
# serves the linker under the driver's name, and is never loaded.
function(foveal_link_without_driver library)
  find_package(CUDAToolkit QUIET)
  find_file(stub libcuda.so PATHS ${CUDAToolkit_LIBRARY_DIR}/stubs NO_DEFAULT_PATH NO_CACHE)
  if(stub)
    set(folder ${PROJECT_BINARY_DIR}/driver-stub)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${stub} ${folder}/libcuda.so.1 SYMBOLIC)
    target_link_options(${library} INTERFACE $<BUILD_INTERFACE:LINKER:-rpath-link,${folder}>)
  endif()
endfunction()

# Compiles the object library `kernels` with Kokkos, and links it into the shared library `library`.
function(foveal_link_kernels library kernels)
  target_link_libraries(${kernels} PRIVATE Kokkos::kokkos)
  target_link_libraries(${library} PRIVATE ${kernels})
  if(TARGET Kokkos::kokkoskernels)
    target_link_libraries(${kernels} PRIVATE Kokkos::kokkoskernels)
    set_property(SOURCE backends/gemm.kokkos.cpp APPEND PROPERTY COMPILE_DEFINITIONS FOVEAL_HAS_KOKKOS_KERNELS)
  endif()
  if(Kokkos_ENABLE_CUDA)
    if(Kokkos_CXX_COMPILER_ID STREQUAL NVIDIA)
      target_compile_options(${kernels} PRIVATE --fmad=false --expt-relaxed-constexpr)
      # Under nvcc, fmt 9 would turn off the constexpr that its own checks of format strings need.
      target_compile_definitions(${kernels} PRIVATE FMT_USE_CONSTEXPR=1)
    endif()
    foveal_link_without_driver(${library})
  elseif(Kokkos_ENABLE_HIP)
    target_compile_options(${kernels} PRIVATE -Wno-pass-failed)  # FOVEAL_UNROLL is a hint, which it may decline
    # Kokkos 3 names the GPU only when compiling, and hipcc would look for one on this machine when linking.
    get_target_property(gpus Kokkos::kokkoscore INTERFACE_COMPILE_OPTIONS)
    string(REGEX MATCHALL "--amdgpu-target=gfx[0-9a-f]+" gpus "${gpus}")
    target_link_options(${library} PRIVATE ${gpus})
    if(TARGET OpenMP::OpenMP_CXX)
      # CMake found the host compiler's OpenMP runtime, but Kokkos runs on hipcc's.
      set_target_properties(OpenMP::OpenMP_CXX PROPERTIES INTERFACE_LINK_LIBRARIES "" INTERFACE_LINK_OPTIONS -fopenmp)
    endif()
  else()
    return()
  endif()

  foveal_find_gpu_compiler(compiler)
  set(swap bash ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/swap_compiler.sh ${CMAKE_CXX_COMPILER} ${compiler})
  set_property(TARGET ${kernels} PROPERTY CXX_COMPILER_LAUNCHER ${swap} ${CMAKE_CXX_COMPILER_LAUNCHER})
  set_property(TARGET ${library} PROPERTY CXX_LINKER_LAUNCHER ${swap})
endfunction()

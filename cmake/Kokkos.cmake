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

# What a plugin with kernels must agree on with the library, as "3.4.01+OPENMP+SERIAL". nvcc_wrapper would drop spaces.
list(JOIN Kokkos_DEVICES "+" kokkos_devices)
set(FOVEAL_KOKKOS_DEFINITION "FOVEAL_KOKKOS=\"${Kokkos_VERSION}+${kokkos_devices}\"")

set(FOVEAL_GPU_COMPILER "" CACHE FILEPATH "The compiler of CUDA or HIP kernels; by default the one that built Kokkos")
set(FOVEAL_NVCC_HOST_COMPILER "" CACHE FILEPATH "The compiler that nvcc hands host code to; by default the newest g++ below 16")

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

# nvcc 13 cannot read the headers of GCC 16.
function(foveal_find_nvcc_host_compiler result)
  set(names g++-15 g++-14 g++-13 g++-12)
  if(FOVEAL_NVCC_HOST_COMPILER)
    set(names ${FOVEAL_NVCC_HOST_COMPILER})
  endif()
  find_program(host NAMES ${names} NO_CACHE)
  if(NOT host)
    list(JOIN names ", " names)
    message(FATAL_ERROR "nvcc needs a GCC from 12 to 15 beside the one that builds the rest, and none of ${names} was "
                        "found. Set FOVEAL_NVCC_HOST_COMPILER to its path.")
  endif()
  set(${result} ${host} PARENT_SCOPE)
endfunction()

# Compiles the object library `kernels` with Kokkos, and links it into `library`, which may also be a program.
function(foveal_link_kernels library kernels)
  target_link_libraries(${kernels} PRIVATE Kokkos::kokkos)
  target_link_libraries(${library} PRIVATE ${kernels})
  set_target_properties(${kernels} PROPERTIES CXX_STANDARD 20 CXX_SCAN_FOR_MODULES OFF)
  set(environment)
  if(Kokkos_ENABLE_CUDA)
    if(Kokkos_CXX_COMPILER_ID STREQUAL NVIDIA)
      foveal_find_nvcc_host_compiler(nvcc_host)
      set(environment NVCC_WRAPPER_DEFAULT_COMPILER=${nvcc_host})
      target_compile_options(${kernels} PRIVATE --fmad=false --expt-relaxed-constexpr)
      # Under nvcc, fmt 9 would turn off the constexpr that its own checks of format strings need.
      target_compile_definitions(${kernels} PRIVATE FMT_USE_CONSTEXPR=1)
    endif()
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
  # The GPU's compiler would link an older C++ library than the other files were compiled for.
  find_library(runtime stdc++ PATHS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH NO_CACHE)
  if(runtime)
    target_link_options(${library} PRIVATE LINKER:--push-state,--no-as-needed,${runtime},--pop-state)
  endif()
  set(swap env ${environment} bash ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/swap_compiler.sh ${CMAKE_CXX_COMPILER} ${compiler})
  set_property(TARGET ${kernels} PROPERTY CXX_COMPILER_LAUNCHER ${swap} ${CMAKE_CXX_COMPILER_LAUNCHER})
  set_property(TARGET ${library} PROPERTY CXX_LINKER_LAUNCHER ${swap})
endfunction()

# The language, the flags and the compiler cache, for every target.
option(FOVEAL_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
option(FOVEAL_CCACHE "Compile through ccache where it is installed" ON)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} is GCC ${CMAKE_CXX_COMPILER_VERSION}; Foveal needs 16 or later. Name one "
                      "in CXX, and configure again in an empty build folder.")
endif()

# Kernels and the public headers keep to C++20, the newest that GPU compilers take.
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT PROJECT_IS_TOP_LEVEL)
  add_compile_options("$<$<CONFIG:>:-O3;-DNDEBUG>")  # the build type is the other project's to set
elseif(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release, RelWithDebInfo or MinSizeRel" FORCE)
endif()

add_compile_options(-Wall -Wextra $<$<BOOL:${FOVEAL_WARNINGS_AS_ERRORS}>:-Werror>)

# A named level and never `native`, since login and compute nodes differ. Highway needs at least v2.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(FOVEAL_X86_LEVEL x86-64-v3 CACHE STRING "The instruction set: x86-64-v2, x86-64-v3 or x86-64-v4")
  if(NOT FOVEAL_X86_LEVEL MATCHES "^x86-64-v[234]$")
    message(FATAL_ERROR "FOVEAL_X86_LEVEL is '${FOVEAL_X86_LEVEL}'; use x86-64-v2, x86-64-v3 or x86-64-v4")
  endif()
  add_compile_options(-march=${FOVEAL_X86_LEVEL})
endif()

# Without contraction every variant of a kernel rounds alike. The rest lets loops inline and vectorise, and
# changes no value.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math -fno-semantic-interposition)

if(FOVEAL_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  find_program(FOVEAL_CCACHE_PROGRAM ccache)
  if(FOVEAL_CCACHE_PROGRAM)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${FOVEAL_CCACHE_PROGRAM})
  endif()
endif()

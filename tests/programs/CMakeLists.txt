# Checks that each need a process of their own. They see only the public headers, so this folder also builds by
# itself against an installed Foveal.
cmake_minimum_required(VERSION 4.4)
project(FovealPrograms LANGUAGES CXX)
if(NOT TARGET Foveal::foveal)
  find_package(Foveal REQUIRED)
endif()
enable_testing()

add_library(foveal_workloads OBJECT workloads.cpp)
target_link_libraries(foveal_workloads PUBLIC Foveal::foveal)

foreach(name allocations lifetime threads)
  add_executable(check_${name} ${name}.cpp)
endforeach()
add_executable(check_kokkos_host)
foveal_add_sources(check_kokkos_host kokkos_host.kokkos.cpp)

find_package(Threads REQUIRED)
foreach(name allocations lifetime threads kokkos_host)
  target_link_libraries(check_${name} PRIVATE foveal_workloads Threads::Threads)
  add_test(NAME ${name} COMMAND check_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${leaks}")
endforeach()
# Kokkos 3 frees its team's memory only on the thread that started it, which in this program ends early.
set_tests_properties(threads PROPERTIES ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)

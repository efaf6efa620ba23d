find_package(benchmark REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(sources)
  add_executable(foveal_benchmarks ${sources})
  # A source that defines main takes the place of Google Benchmark's.
  target_link_libraries(foveal_benchmarks PRIVATE foveal benchmark::benchmark_main)
endif()

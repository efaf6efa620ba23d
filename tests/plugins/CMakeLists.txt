# Plugins for the loader's tests, away from the library so that only the tests find them.
function(add_test_plugin folder name source)
  foveal_add_plugin(${name} ${source})
  set_target_properties(foveal_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins/${folder})
  add_dependencies(foveal_tests foveal_${name})
endfunction()

add_test_plugin(good negative negative.kokkos.cpp)
add_test_plugin(more extras extras.cpp)
add_test_plugin(bad clash clash.cpp)
add_test_plugin(bad no_runtime ${PROJECT_SOURCE_DIR}/ops/onnx/absent.cpp)
add_test_plugin(bad old_foveal stranger.cpp)
add_test_plugin(bad other_kokkos stranger.cpp)
target_compile_definitions(foveal_old_foveal PRIVATE BUILT_FOR="0.0.1")
target_compile_definitions(foveal_other_kokkos PRIVATE BUILT_FOR=FOVEAL_VERSION FOVEAL_KOKKOS="2.9")

add_library(foveal_region_tool MODULE region_tool.cpp)
set_target_properties(foveal_region_tool PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins)
add_dependencies(foveal_tests foveal_region_tool)

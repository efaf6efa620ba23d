find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/(plugins|programs|fuzz)/[^/]*$")
if(NOT TARGET foveal_component_hdf5)
  list(FILTER sources EXCLUDE REGEX "/hdf5_test\\.cpp$")
endif()
set(FOVEAL_TEST_FILES "" CACHE STRING "If set, a regular expression for the test files to build")
if(FOVEAL_TEST_FILES)
  list(FILTER sources INCLUDE REGEX "/tests/support/|${FOVEAL_TEST_FILES}")
endif()
add_executable(foveal_tests ${sources} ${PROJECT_SOURCE_DIR}/apps/foveal/bench_data.cpp)
target_compile_options(foveal_tests PRIVATE -O1)  # compiles faster, and the naive references stay quick
target_compile_definitions(foveal_tests PRIVATE FOVEAL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(foveal_tests PRIVATE foveal GTest::gtest_main GTest::gmock nlohmann_json::nlohmann_json
                      JPEG::JPEG PNG::PNG ZLIB::ZLIB $<TARGET_NAME_IF_EXISTS:PkgConfig::hdf5>)
if(TARGET foveal_command)
  add_dependencies(foveal_tests foveal_command)
endif()
add_subdirectory(plugins)

# One process for all, because starting a GPU takes longer than most tests.
add_test(NAME foveal_tests COMMAND foveal_tests)
set(leaks "LSAN_OPTIONS=print_suppressions=0:suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp'")
set_tests_properties(foveal_tests PROPERTIES ENVIRONMENT "${leaks}")

# These build as they would outside the tree, on the public headers.
set(FOVEAL_IN_TREE OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-programs)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-programs)
add_compile_options(-O1)
add_subdirectory(programs)
add_subdirectory(${PROJECT_SOURCE_DIR}/apps/embedding embedding)
add_subdirectory(${PROJECT_SOURCE_DIR}/apps/plugin plugin)
add_test(NAME embedding_example COMMAND embedding)
add_test(NAME plugin_example COMMAND check_solarize $<TARGET_FILE:foveal_solarize>)
set_tests_properties(embedding_example plugin_example PROPERTIES ENVIRONMENT "${leaks}")

find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/plugins/[^/]*$")
add_executable(foveal_tests ${sources} ${PROJECT_SOURCE_DIR}/apps/foveal/bench_data.cpp)
target_compile_options(foveal_tests PRIVATE -O1)  # compiles faster, and the naive references stay quick
target_compile_definitions(foveal_tests PRIVATE FOVEAL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(foveal_tests PRIVATE foveal GTest::gtest_main GTest::gmock nlohmann_json::nlohmann_json
                      JPEG::JPEG PNG::PNG ZLIB::ZLIB)
if(TARGET foveal_command)
  add_dependencies(foveal_tests foveal_command)
endif()
add_subdirectory(plugins)

# One process for all, because starting a GPU takes longer than most tests.
add_test(NAME foveal_tests COMMAND foveal_tests)
set_tests_properties(foveal_tests PROPERTIES ENVIRONMENT
                     "LSAN_OPTIONS=print_suppressions=0:suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp'")

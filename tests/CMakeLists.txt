file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(foveal_tests ${sources})
target_compile_options(foveal_tests PRIVATE -O1)
target_compile_definitions(foveal_tests PRIVATE FOVEAL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(foveal_tests PRIVATE foveal GTest::gtest_main GTest::gmock nlohmann_json::nlohmann_json
                      JPEG::JPEG PNG::PNG ZLIB::ZLIB)

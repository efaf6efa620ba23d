# A project that takes Foveal from a git URL, and builds both examples with it. ../check.sh drives it.
cmake_minimum_required(VERSION 4.4)
project(FetchesFoveal LANGUAGES CXX)

# The folders and the link repeat a checkout's layout, so that the compiler's cache serves this build too.
include(FetchContent)
FetchContent_Declare(Foveal GIT_REPOSITORY ${URL} GIT_TAG ${COMMIT}
                     SOURCE_DIR ${CLONE} BINARY_DIR ${CLONE}/build
                     PATCH_COMMAND ln -sfn ${DEPS} .deps COMMAND mkdir -p build)
FetchContent_MakeAvailable(Foveal)

add_subdirectory(${CLONE}/apps/embedding embedding)
add_subdirectory(${CLONE}/apps/plugin plugin)

# find_package(Foveal) gives the targets Foveal::foveal and Foveal::command, and foveal_add_plugin.
include(${CMAKE_CURRENT_LIST_DIR}/FovealTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Plugin.cmake)

# The optional components (core/component.hpp). Each file in components/ looks for one's library.
add_custom_target(foveal_components)

# foveal_add_component(NAME FOUND SOURCES file... LIBRARIES target...) builds lib/foveal/NAME.so if the variable named
# FOUND is true and the option FOVEAL_WITH_<NAME> is on.
function(foveal_add_component name found)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "SOURCES;LIBRARIES")
  string(TOUPPER FOVEAL_WITH_${name} wanted)
  option(${wanted} "Build the ${name} component where its library is found" ON)
  if(NOT ${wanted} OR NOT ${found})
    message(STATUS "Component ${name}: left out; see docs/building.md")
    file(REMOVE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/foveal/${name}.so)
    return()
  endif()
  set(target foveal_component_${name})
  add_library(${target} MODULE ${given_SOURCES})
  target_link_libraries(${target} PRIVATE foveal ${given_LIBRARIES})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/foveal)
  add_dependencies(foveal_components ${target})
  set_property(GLOBAL APPEND PROPERTY FOVEAL_COMPONENTS ${target})
endfunction()

file(GLOB component_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/components/*.cmake)
foreach(file IN LISTS component_files)
  include(${file})
endforeach()

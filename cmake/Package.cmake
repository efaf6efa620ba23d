# The targets that other projects link, the install rules, and the tarball.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(staged_headers ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${staged_headers})
# The script writes only what has changed. Ninja must know of those files, or it would compile before they are there.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} backends/*.hpp core/*.hpp ops/*.hpp)
set(stage ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DSTAGE=${staged_headers} -P
          ${CMAKE_CURRENT_LIST_DIR}/StageHeaders.cmake)
execute_process(COMMAND ${stage} COMMAND_ERROR_IS_FATAL ANY)
file(GLOB_RECURSE staged_files ${staged_headers}/*.hpp)
add_custom_command(OUTPUT headers.stamp BYPRODUCTS ${staged_files} COMMAND ${stage}
                   COMMAND ${CMAKE_COMMAND} -E touch headers.stamp DEPENDS ${headers} COMMENT "Staging the public headers")
add_custom_target(foveal_headers ALL DEPENDS headers.stamp)
add_dependencies(foveal_command foveal_headers)

# Foveal::foveal, for programs.
add_library(foveal_public INTERFACE)
add_dependencies(foveal_public foveal_headers)
target_link_libraries(foveal_public INTERFACE foveal)
target_include_directories(foveal_public SYSTEM INTERFACE $<BUILD_INTERFACE:${staged_headers}>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
if(Kokkos_ENABLE_CUDA)
  # Programs must link where no driver is installed, as on a login node.
  target_link_options(foveal INTERFACE LINKER:--allow-shlib-undefined)
endif()

# Foveal::plugin, which foveal_add_plugin links.
add_library(foveal_plugin INTERFACE)
target_link_libraries(foveal_plugin INTERFACE foveal_public)
target_compile_definitions(foveal_plugin INTERFACE FOVEAL_VERSION="${PROJECT_VERSION}")
target_compile_options(foveal_plugin INTERFACE -ffp-contract=off -fno-math-errno -fno-trapping-math
                       $<$<BOOL:${FOVEAL_X86_LEVEL}>:-march=${FOVEAL_X86_LEVEL}>)
set_target_properties(foveal_plugin PROPERTIES FOVEAL_KOKKOS_DIR ${Kokkos_DIR} EXPORT_PROPERTIES FOVEAL_KOKKOS_DIR)

set_target_properties(foveal PROPERTIES EXPORT_NAME library)
set_target_properties(foveal_public PROPERTIES EXPORT_NAME foveal)
set_target_properties(foveal_plugin PROPERTIES EXPORT_NAME plugin)
set_target_properties(foveal_command PROPERTIES EXPORT_NAME command)
add_library(Foveal::foveal ALIAS foveal_public)
add_library(Foveal::plugin ALIAS foveal_plugin)
add_executable(Foveal::command ALIAS foveal_command)

# Each file looks beside the library, then among the libraries that are carried along, then where the build found
# them. It is an RPATH and not a RUNPATH, which would not serve the carried libraries' own needs.
# The build tree has the same path, since CMake would pad another with entries that mean the current folder.
get_property(components GLOBAL PROPERTY FOVEAL_COMPONENTS)
set(found_in)  # the link path leaves out folders in a checkout
foreach(library Kokkos::kokkoscore Kokkos::kokkoskernels)
  if(TARGET ${library})
    list(APPEND found_in $<TARGET_FILE_DIR:${library}>)
  endif()
endforeach()
function(foveal_set_search_path folder way_in_build)
  file(RELATIVE_PATH way ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(path $ORIGIN/${way} $ORIGIN/${way}/foveal/carried $ORIGIN/${way_in_build} ${found_in})
  set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH "${path}" INSTALL_RPATH_USE_LINK_PATH ON
                        BUILD_WITH_INSTALL_RPATH ON)
  set_property(TARGET ${ARGN} APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags)
endfunction()
foveal_set_search_path(${CMAKE_INSTALL_FULL_BINDIR} ../lib foveal_command)
foveal_set_search_path(${CMAKE_INSTALL_FULL_LIBDIR} "" foveal foveal_onnx)
set_property(TARGET foveal_onnx APPEND PROPERTY INSTALL_RPATH $<TARGET_PROPERTY:foveal_onnx,FOVEAL_RUNTIME_FOLDER>)

install(TARGETS foveal foveal_public foveal_plugin foveal_command EXPORT FovealTargets COMPONENT foveal)
install(TARGETS foveal_onnx LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT foveal)
if(components)
  foveal_set_search_path(${CMAKE_INSTALL_FULL_LIBDIR}/foveal .. ${components})
  install(TARGETS ${components} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/foveal COMPONENT foveal)
endif()
install(DIRECTORY ${staged_headers}/ TYPE INCLUDE COMPONENT foveal)
install(DIRECTORY apps/pipelines apps/slurm DESTINATION ${CMAKE_INSTALL_DATADIR}/foveal COMPONENT foveal)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/foveal COMPONENT foveal)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/foveal COMPONENT foveal)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Foveal)
write_basic_package_version_file(FovealConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT FovealTargets NAMESPACE Foveal:: DESTINATION ${package_folder} COMPONENT foveal)
install(FILES cmake/FovealConfig.cmake cmake/Plugin.cmake cmake/Kokkos.cmake cmake/swap_compiler.sh
              ${PROJECT_BINARY_DIR}/FovealConfigVersion.cmake DESTINATION ${package_folder} COMPONENT foveal)

# An install carries the libraries that set-up put into the checkout, and the tarball all.
set(modules foveal_onnx ${components})
list(TRANSFORM modules REPLACE ".+" "\"$<TARGET_FILE:\\0>\"")
list(JOIN modules " " modules)
string(CONCAT carry "include(\"${CMAKE_CURRENT_LIST_DIR}/Carry.cmake\")\n"
                    "foveal_carry(\"${CMAKE_INSTALL_LIBDIR}/foveal/carried\" \"$<TARGET_FILE:foveal_command>\" \"@from@\" ${modules})")
string(REPLACE @from@ ${PROJECT_SOURCE_DIR}/.deps carry_own "${carry}")
string(REPLACE @from@ / carry_all "${carry}")
install(CODE "${carry_own}" COMPONENT foveal)
install(CODE "${carry_all}" COMPONENT libraries EXCLUDE_FROM_ALL)

if(PROJECT_IS_TOP_LEVEL)
  list(JOIN Kokkos_DEVICES "-" devices)
  string(TOLOWER "foveal-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR}-${devices}" CPACK_PACKAGE_FILE_NAME)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
  set(CPACK_COMPONENTS_ALL foveal libraries)
  set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
  include(CPack)
endif()

# foveal_carry(FOLDER PROGRAM FROM MODULE...), while installing, copies to FOLDER those shared libraries below FROM
# that the program and the modules need. The C library, MPI and the GPU's driver belong to each machine.
cmake_minimum_required(VERSION 4.4)  # an install script sets no policies

function(foveal_carry folder program from)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} MODULES ${ARGN}
       RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX twice
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|pthread|rt|resolv|util|mpi.*|cuda|nvidia-.*)\\.so")
  foreach(name IN LISTS twice_FILENAMES)
    list(GET twice_${name} 0 first)
    list(APPEND libraries ${first})
  endforeach()
  list(FILTER libraries EXCLUDE REGEX "/libfoveal\\.so$")
  foreach(library IN LISTS libraries)
    cmake_path(IS_PREFIX from ${library} NORMALIZE is_wanted)
    if(is_wanted)
      cmake_path(GET library FILENAME name)
      file(REAL_PATH ${library} file)
      cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE destination)
      file(INSTALL ${file} DESTINATION ${destination} RENAME ${name} TYPE PROGRAM)
      file(RPATH_REMOVE FILE $ENV{DESTDIR}${destination}/${name})  # its own would set Foveal's aside
    endif()
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

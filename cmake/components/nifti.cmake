# Debian's NIFTIConfig.cmake names files that its packages lack, so the library is looked for directly.
find_path(NIFTI_INCLUDE_DIR nifti2_io.h PATH_SUFFIXES nifti)
find_library(NIFTI_LIBRARY nifti2)
set(nifti_found FALSE)
if(NIFTI_INCLUDE_DIR AND NIFTI_LIBRARY)
  set(nifti_found TRUE)
  add_library(nifti_clib UNKNOWN IMPORTED)
  set_target_properties(nifti_clib PROPERTIES IMPORTED_LOCATION ${NIFTI_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${NIFTI_INCLUDE_DIR})
endif()
foveal_add_component(nifti nifti_found SOURCES ops/volume/nifti.component.cpp LIBRARIES nifti_clib)

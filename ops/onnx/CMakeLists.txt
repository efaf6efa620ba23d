option(FOVEAL_ONNX_RUNTIME "Build the onnx plugin on ONNX Runtime where that is found" ON)

# Not every package has a CMake file, and each puts the headers elsewhere. Nothing is cached, so that a runtime
# installed later, or another ONNXRuntime_ROOT, counts at once.
find_path(headers onnxruntime_cxx_api.h HINTS ${ONNXRuntime_ROOT}
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime NO_CACHE)
find_library(library onnxruntime HINTS ${ONNXRuntime_ROOT} PATH_SUFFIXES lib lib64 NO_CACHE)

if(FOVEAL_ONNX_RUNTIME AND headers AND library)
  message(STATUS "ONNX Runtime: ${library}")
  foveal_add_plugin(onnx onnx.cpp fit.cpp frame.cpp model.cpp session.cpp)
  target_include_directories(foveal_onnx SYSTEM PRIVATE ${headers})
  target_link_libraries(foveal_onnx PRIVATE ${library})
  cmake_path(GET library PARENT_PATH folder)
  set_target_properties(foveal_onnx PROPERTIES FOVEAL_RUNTIME_FOLDER ${folder})
else()
  message(STATUS "ONNX Runtime: none, so there will be no onnx op; see docs/building.md")
  foveal_add_plugin(onnx absent.cpp)
  # The rest needs none of its headers, and stays in compile_commands.json for the linter.
  add_library(foveal_onnx_unused OBJECT EXCLUDE_FROM_ALL onnx.cpp fit.cpp frame.cpp model.cpp)
  target_link_libraries(foveal_onnx_unused PRIVATE foveal)
endif()
